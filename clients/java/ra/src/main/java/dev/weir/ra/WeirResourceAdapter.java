package dev.weir.ra;

import jakarta.resource.NotSupportedException;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ActivationSpec;
import jakarta.resource.spi.BootstrapContext;
import jakarta.resource.spi.ResourceAdapter;
import jakarta.resource.spi.endpoint.MessageEndpointFactory;
import jakarta.resource.spi.work.WorkManager;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import javax.transaction.xa.XAResource;

/** The adapter itself. Its settings are the defaults of its connection factories and its message-driven beans. */
public class WeirResourceAdapter extends ConnectionSettings implements ResourceAdapter {
    private static final long serialVersionUID = 1;

    private transient List<Activation> activations;
    private transient WorkManager workManager;

    /** The application server makes the adapter. */
    public WeirResourceAdapter() {}

    @Override
    public void start(BootstrapContext context) {
        activations = new CopyOnWriteArrayList<>();
        workManager = context.getWorkManager();
    }

    @Override
    public void stop() {
        for (Activation activation : activations) {
            activation.stop();
        }
        activations.clear();
    }

    @Override
    public void endpointActivation(MessageEndpointFactory endpoints, ActivationSpec spec) throws ResourceException {
        if (!(spec instanceof WeirActivationSpec)) {
            throw new NotSupportedException("The activation is another resource adapter's");
        }
        spec.validate();
        Activation activation = new Activation((WeirActivationSpec) spec, endpoints, workManager);
        activations.add(activation);
        activation.start();
    }

    @Override
    public void endpointDeactivation(MessageEndpointFactory endpoints, ActivationSpec spec) {
        for (Activation activation : activations) {
            if (activation.serves(endpoints) && activations.remove(activation)) {
                activation.stop();
            }
        }
    }

    @Override
    public XAResource[] getXAResources(ActivationSpec[] specs) {
        return Arrays.stream(specs).filter(WeirActivationSpec.class::isInstance)
                .map(spec -> new RecoveryResource((WeirActivationSpec) spec)).toArray(XAResource[]::new);
    }

    /** Some application servers want these two declared by the adapter's own class. */
    @Override
    public boolean equals(Object other) {
        return super.equals(other);
    }

    @Override
    public int hashCode() {
        return super.hashCode();
    }
}
