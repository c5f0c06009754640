package flowring;

/** Why a call did not succeed. */
public enum Reason {
    /** What was waited for has not happened in time. A commit is then still under way. */
    AGAIN(1),
    /** Back pressure lasted for all of the timeout. The call may be repeated. */
    FULL(2),
    /** A wrong argument or setting, or a call out of turn. */
    INVALID(-1),
    /** Past one of the limits. */
    TOO_LARGE(-2),
    /** An allocation failed. */
    NO_MEMORY(-3),
    /** The disk, the network or the kernel refused. */
    SYSTEM(-4),
    /** Stored bytes are not what was written. Roll back. */
    DAMAGED(-5),
    /** Another node has the data directory, the id or the port. */
    IN_USE(-6),
    /** See {@link NotPrimaryException}. */
    NOT_PRIMARY(-7),
    /** The node, session, queue or kept flowfile is closed. */
    CLOSED(-8),
    /** A buddy has taken this node over. Close it and open it again, to rejoin. */
    TAKEN_OVER(-9);

    final int status;

    Reason(int status) {
        this.status = status;
    }
}
