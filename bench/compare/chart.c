/* The ratios as an SVG: a bar for each, on a scale that doubles. All its text is our own. */
#include "bench/compare/results.h"
#include "transport/base/error.h"

#include <errno.h>

enum { WIDTH = 840, TOP = 64, ROW_HEIGHT = 20, BOTTOM = 32, LABEL_WIDTH = 330, DOUBLING_WIDTH = 56 };
enum { EXPONENT_MIN = -3, EXPONENT_MAX = 5 };

static double x_of(double ratio) {
    return LABEL_WIDTH +
           DOUBLING_WIDTH * (fmin(fmax(log2(ratio), EXPONENT_MIN), EXPONENT_MAX) - EXPONENT_MIN);
}

static void draw_scale(FILE *svg, int bottom) {
    for (int exponent = EXPONENT_MIN; exponent <= EXPONENT_MAX; exponent++) {
        double x = x_of(exp2(exponent));
        fprintf(
            svg,
            "<path d='M%.0f %dV%d' stroke='%s'/><text x='%.0f' y='%d' text-anchor='middle'>%s%.0f</text>\n",
            x, TOP, bottom, exponent == 0 ? "#555" : "#ddd", x, bottom + 18, exponent < 0 ? "1/" : "",
            exp2(abs(exponent)));
    }
}

static void draw_bar(FILE *svg, int y, const struct compare_case *compare_case, size_t index, double ratio) {
    double level = x_of(1);
    double end = x_of(ratio);

    fprintf(svg, "<text x='12' y='%d'>%s</text><text x='160' y='%d' fill='#555'>%s over %s, %s</text>\n",
            y + 14, compare_case->name, y + 14, contender_link(compare_case, 0),
            compare_case->contenders[index].name, contender_link(compare_case, index));
    fprintf(svg, "<rect x='%.1f' y='%d' width='%.1f' height='12' fill='#2a7ab0'/>", fmin(level, end), y + 4,
            fabs(end - level));
    fprintf(svg, "<text x='%.1f' y='%d'>%.2f</text>\n", fmax(level, end) + 6, y + 14, ratio);
}

/* Without a file it only measures. Returns where the bars end. */
static int draw_bars(FILE *svg, const struct results *results) {
    int y = TOP;

    ARRAY_EACH (result, &results->cases) {
        for (size_t index = 1; index < case_contender_count(result->compare_case); index++) {
            double ratio = results_summarize(results, result, index).ratio;
            if (isnan(ratio))
                continue;
            if (svg != NULL)
                draw_bar(svg, y, result->compare_case, index, ratio);
            y += ROW_HEIGHT;
        }
    }
    return y;
}

bool results_draw(const struct results *results, const char *path, struct flowring_error *error) {
    int bottom = draw_bars(NULL, results);
    FILE *svg = fopen(path, "we");

    if (svg == NULL)
        return FAIL(error, false, "cannot create %.300s: %s", path, strerror(errno));
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
            "font-size='12'>\n"
            "<rect width='100%%' height='100%%' fill='#fff'/>\n"
            "<text x='12' y='26' font-size='16' font-weight='bold'>How many times better flowring is</text>\n"
            "<text x='12' y='46' fill='#555'>Medians of %zu interleaved rounds.</text>\n",
            WIDTH, bottom + BOTTOM, results->round_count);
    draw_scale(svg, bottom);
    draw_bars(svg, results);
    fprintf(svg, "</svg>\n");
    bool has_failed = ferror(svg);
    return (fclose(svg) == 0 && !has_failed) ||
           FAIL(error, false, "cannot write %.300s: %s", path, strerror(errno));
}
