#include <stdlib.h>
#include <unistd.h>

int add(int a, int b) {
    return a + b;
}
