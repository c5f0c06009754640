package flowring;

/** Something that has happened to a node, with a sentence for the log. */
public record Event(Kind kind, Severity severity, String message) {
    /** What it is about. A bulletin is something that an operator should know. */
    public enum Kind { ROLES, MEMBERS, BULLETIN, FAILED, STATE, FLOW, COPIES }

    /** With a warning nothing is lost. With an error data is, or the node needs help. */
    public enum Severity { INFO, WARNING, ERROR }
}
