package tally;

public class Sums {
    public static final int TWO = 2;

    public static int add(int a, int b) throws Exception {
        return a + b;
    }

    public static int twice(int a) {
        return a * 2;
    }
}
