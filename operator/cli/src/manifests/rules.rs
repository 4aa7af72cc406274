//! The CEL rules of the definitions, evaluated without a cluster.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use kube::core::cel::{
    KubeCelExt,
    cel::{self, Context, ExecutionError, Program, extractors::This},
};
use regex::Regex;
use serde_json::Value;

pub struct Rules {
    context: Context<'static>,
    /// Compiled when first needed, because compiling all would be most of a short run's time.
    programs: HashMap<String, Program>,
}

impl Default for Rules {
    fn default() -> Self {
        let mut context = Context::default().with_all();
        // The interpreter has no `type`, which the rules use to tell an integer from a quantity.
        context.add_variable_from_value("int", "int");
        context.add_function("type", |value: cel::Value| -> Result<cel::Value, ExecutionError> {
            Ok(value.type_of().to_string().into())
        });
        // Its own `matches` compiles the pattern at every call, which takes many seconds over thousands of queues.
        let patterns = Mutex::new(HashMap::<Arc<String>, Result<Regex, regex::Error>>::new());
        context.add_function("matches", move |This(text): This<Arc<String>>, pattern: Arc<String>| {
            let mut patterns = patterns.lock().unwrap_or_else(PoisonError::into_inner);
            let pattern = patterns.entry(pattern).or_insert_with_key(|pattern| Regex::new(pattern)).as_ref();
            pattern.map(|it| it.is_match(&text)).map_err(|error| ExecutionError::function_error("matches", error))
        });
        Self { context, programs: HashMap::new() }
    }
}

impl Rules {
    /// Checks one entry of `x-kubernetes-validations`. A rule that compares with `oldSelf` holds where there is none.
    pub fn check(&mut self, entry: &Value, value: &Value, old: Option<&Value>) -> Result<(), String> {
        let rule = entry["rule"].as_str().unwrap_or_default();
        if old.is_none() && rule.contains("oldSelf") {
            return Ok(());
        }
        if !self.programs.contains_key(rule) {
            let program = Program::compile(rule).map_err(|error| format!("the rule {rule:?} is broken: {error}"))?;
            self.programs.insert(rule.into(), program);
        }
        let mut scope = self.context.new_inner_scope();
        scope.add_variable_from_value("self", convert(value));
        scope.add_variable_from_value("oldSelf", old.map(convert));
        let message = entry["message"].as_str().unwrap_or(rule);
        match self.programs[rule].execute(&scope) {
            Ok(cel::Value::Bool(true)) => Ok(()),
            Ok(_) => Err(message.into()),
            Err(error) => Err(format!("cannot tell whether {message}: {error}")),
        }
    }
}

fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), convert(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
