#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int add(int a, int b);

static void expect(FILE *report, const char *name, int got, int wanted) {
    fprintf(report, "<testcase name='%s'>", name);
    if (got != wanted) fprintf(report, "<failure message='got %d'/>", got);
    fputs("</testcase>", report);
}

int main(void) {
    FILE *report = fopen("report.xml", "w");
    fputs("<testsuite><testcase name='is_skipped'><skipped/></testcase>", report);
    expect(report, "adds", add(2, 3), 5);
    expect(report, "adds_zero", add(2, 0), 2);
    expect(report, "doubles", 4 * 2, 8);
    expect(report, "already_fails", 1, 2);
    expect(report, "shouts", 'a' - 32, 'A');
    expect(report, "sees_env", strcmp(getenv("TALLY"), "a=b"), 0);
    expect(report, "starts_clean", mkdir("litter", 0700), 0);
    fputs("</testsuite>", report);
    return 1;
}
