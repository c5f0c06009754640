#include "node/library/session/loan.h"

#include <stdatomic.h>
#include <stdlib.h>

#define UNREVIEWED_BYTES_MAX (4 * MIB)

/* A host may take a few flowfiles from each of so many queues in turn. */
enum { RECENT_COUNT = 16 };

struct loan {
    struct batch_view *view;
    size_t taken_count;
    atomic_size_t reference_count; /* The session, and each kept flowfile that is not settled. */
};

static struct loan *find_or_add(struct loans *loans, struct batch_view *view) {
    for (size_t back = 1; back <= MIN(loans->all.count, RECENT_COUNT); back++)
        if (loans->all.items[loans->all.count - back]->view == view)
            return loans->all.items[loans->all.count - back];
    struct loan *loan = ARRAY_RESERVE(&loans->all, loans->all.count + 1) ? malloc(sizeof *loan) : NULL;
    if (loan == NULL)
        return NULL;
    *loan = (struct loan){view_retain(view), 0, 1};
    loans->new_bytes += view->buffer->capacity + sizeof *view;
    return loans->all.items[loans->all.count++] = loan;
}

struct loan *loan_take(struct loans *loans, struct batch_view *view) {
    struct loan *loan = find_or_add(loans, view);
    if (loan != NULL) {
        loan->taken_count++;
        loan->reference_count++;
    }
    return loan;
}

void loan_repay(struct loan *loan) {
    if (loan != NULL && --loan->reference_count == 0)
        free(loan);
}

static void end_loan(struct loan *loan) {
    view_release(loan->view);
    loan_repay(loan);
}

void loans_review(struct loans *loans) {
    size_t count = 0;
    if (loans->new_bytes < UNREVIEWED_BYTES_MAX)
        return;
    ARRAY_EACH (loan, &loans->all) {
        if (2 * ((*loan)->reference_count - 1) >= (*loan)->taken_count)
            loans->all.items[count++] = *loan;
        else
            end_loan(*loan);
    }
    loans->all.count = count;
    loans->new_bytes = 0;
}

void loans_end(struct loans *loans) {
    ARRAY_EACH (loan, &loans->all)
        end_loan(*loan);
    loans->all.count = loans->new_bytes = 0;
}
