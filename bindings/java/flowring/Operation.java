package flowring;

import java.util.Locale;

/** Those of bindings/bridge, which says what each one's arguments mean. */
enum Operation {
    OPEN, OPEN_QUEUE, CREATE_SESSION, CLOSE, CLOSE_QUEUE, LEAVE, SET_MEMBERS, SET_PRIMARY, SET_FITNESS,
    NODE_STATUS, MEMBER_STATUS, COUNTERS, QUEUE_STATUS, KEY_OWNER, NEXT_EVENT,
    PUT, PUT_MANY, PUT_PARTS, PUT_BEGIN, PUT_WRITE, PUT_END, SET_COMMON_ATTRIBUTES,
    TAKE, HAS_MORE, WALK, READ_TAKEN, READ_KEPT, TRANSFER, KEEP, ADOPT, ACK, NACK, RELEASE,
    GET_STATE, PEEK_STATE, SET_STATE, IS_STATE_STALE, COMMIT, BEGIN_COMMIT, AWAIT_COMMIT, ROLLBACK;

    final int number = Native.find(Texts.encode(name().toLowerCase(Locale.ROOT)));
}
