//! The CustomResourceDefinitions, and helpers that put validation rules into them.

use kube::{CustomResourceExt, core::Rule};
use schemars::Schema;
use serde_json::{Map, Value, json};

use crate::{Bridge, Broker, ConnectionFactory, DestinationTemplate, Kind, Listener, MessageQuota, Queue, Topic, User};

/// The definition of one kind, as it is installed.
pub fn definition(kind: Kind) -> Value {
    let mut definition = json!(match kind {
        Kind::Broker => Broker::crd(),
        Kind::Queue => Queue::crd(),
        Kind::Topic => Topic::crd(),
        Kind::DestinationTemplate => DestinationTemplate::crd(),
        Kind::MessageQuota => MessageQuota::crd(),
        Kind::User => User::crd(),
        Kind::ConnectionFactory => ConnectionFactory::crd(),
        Kind::Bridge => Bridge::crd(),
        Kind::Listener => Listener::crd(),
    });
    // Removing a definition would delete every resource of its kind.
    definition["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    let version = &mut definition["spec"]["versions"][0];
    if let Some(columns) = version["additionalPrinterColumns"].as_array_mut() {
        if kind != Kind::DestinationTemplate {
            let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
            columns.insert(0, json!({"name": "Ready", "type": "string", "jsonPath": ready("status")}));
            columns.insert(1, json!({"name": "Reason", "type": "string", "jsonPath": ready("reason")}));
        }
        columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
    }
    let root = &mut version["schema"]["openAPIV3Schema"];
    visit(root, &mut tidy);
    if let Some(status) = root["properties"].get_mut("status") {
        visit(status, &mut |node| node.retain(|key, _| !matches!(&**key, "x-kubernetes-validations" | "default")));
    }
    if matches!(kind, Kind::Broker | Kind::DestinationTemplate) {
        root["properties"]["spec"]["default"] = json!({});
    }
    if kind == Kind::Broker {
        // The name becomes a Service's, and with suffixes a label's value.
        root["properties"]["metadata"] = json!({"type": "object", "properties": {"name": {
            "type": "string",
            "maxLength": 46,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",
                "message": "must start with a letter and hold only lower-case letters, digits and hyphens",
            }],
        }}});
    }
    definition
}

/// Calls `action` on a schema and on every schema inside it.
fn visit(schema: &mut Value, action: &mut dyn FnMut(&mut Map<String, Value>)) {
    let Some(node) = schema.as_object_mut() else { return };
    action(node);
    for (key, child) in node {
        match (key.as_str(), child) {
            ("properties", Value::Object(fields)) => {
                for field in fields.values_mut() {
                    visit(field, action);
                }
            }
            ("items" | "additionalProperties", child) => visit(child, action),
            _ => {}
        }
    }
}

/// Makes null mean "omitted" everywhere, and drops what Kubernetes does not know.
fn tidy(node: &mut Map<String, Value>) {
    node.retain(|key, value| key != "nullable" && key != "title" && !value.is_null());
    if let Some(Value::Array(choices)) = node.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    // The API server fills an empty object with its fields' own defaults.
    if let Some(Value::Object(default)) = node.get_mut("default") {
        default.clear();
    }
    if node.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        node.insert("format".into(), "int64".into());
    }
    for bound in ["minimum", "maximum"] {
        if let Some(value) = node.get(bound).and_then(Value::as_f64) {
            node.insert(bound.into(), (value as i64).into());
        }
    }
    if let Some(Value::String(text)) = node.get_mut("description") {
        *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    }
}

/// Adds a CEL rule.
pub(crate) fn rule(expression: impl Into<String>, message: &str) -> impl FnMut(&mut Schema) {
    let rule = Rule::new(expression).message(message);
    move |schema| kube::core::validate(schema, rule.clone()).expect("a rule is plain JSON")
}

/// Forbids setting, changing or removing an optional field after creation.
pub(crate) fn immutable(field: &str) -> impl FnMut(&mut Schema) {
    let same =
        format!("has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})");
    move |schema| rule(&same, &format!("{field} is immutable"))(schema)
}

/// The rules of a spec with `addressPattern`, which rules the `excluded` fields out.
pub(crate) fn pattern_rules(excluded: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        immutable("addressPattern")(schema);
        rule("has(self.addressPattern) || !has(self.onDemand)", "onDemand needs addressPattern")(schema);
        for field in excluded {
            let expression = format!("!has(self.addressPattern) || !has(self.{field}) || size(self.{field}) == 0");
            rule(expression, &format!("{field} cannot be set together with addressPattern"))(schema);
        }
    }
}

/// Requires `thresholdLow < thresholdHigh <= maximum` among the values that are 0 or more.
pub(crate) fn ordered_limits(quantities: bool) -> impl FnMut(&mut Schema) {
    let value =
        |field: &str| format!("(type(self.{field}) == int ? quantity('0').add(self.{field}) : quantity(self.{field}))");
    move |schema| {
        for (lower, operator, upper, message) in [
            ("thresholdLow", "<", "thresholdHigh", "thresholdLow must be below thresholdHigh"),
            ("thresholdHigh", "<=", "maximum", "thresholdHigh must not be above maximum"),
            ("thresholdLow", "<", "maximum", "thresholdLow must be below maximum"),
        ] {
            let comparison = if quantities {
                let (lower, upper) = (value(lower), value(upper));
                format!("{upper}.isLessThan(quantity('0')) || {lower}.compareTo({upper}) {operator} 0")
            } else {
                format!("self.{upper} < 0 || self.{lower} {operator} self.{upper}")
            };
            rule(format!("!has(self.{lower}) || !has(self.{upper}) || {comparison}"), message)(schema);
        }
    }
}

/// Drops the descriptions inside a type that Kubernetes documents itself. They would triple the definition's size.
pub(crate) fn borrowed(schema: &mut Schema) {
    let mut value = schema.as_value().clone();
    visit(&mut value, &mut |node| {
        node.remove("description");
    });
    let own = schema.remove("description");
    if let Value::Object(mut stripped) = value {
        if let Some(text) = own {
            stripped.insert("description".into(), text);
        }
        *schema = stripped.into();
    }
}
