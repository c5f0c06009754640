package flowring;

/** This node does not hold the role, or the state has moved on. Roll back, and read the state again. */
public final class NotPrimaryException extends FlowringException {
    private static final long serialVersionUID = 1;

    /** Makes one, as a {@link Provider} does to refuse a write. */
    public NotPrimaryException(String message) {
        super(Reason.NOT_PRIMARY, message);
    }
}
