package flowring;

import java.util.Arrays;

/** Whatever flowring refuses. The message gives the cause and, where there is one, the remedy. */
public class FlowringException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** Why. */
    private final Reason reason;

    FlowringException(Reason reason, String message) {
        super(message);
        this.reason = reason;
    }

    static FlowringException of(int status, String message) {
        Reason reason = Arrays.stream(Reason.values()).filter(r -> r.status == status).findAny().orElse(Reason.SYSTEM);
        return reason == Reason.NOT_PRIMARY ? new NotPrimaryException(message) : new FlowringException(reason, message);
    }

    /** {@return what a program can decide by} */
    public Reason reason() {
        return reason;
    }
}
