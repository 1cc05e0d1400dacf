package shop;

/** Cannot be loaded, as nothing sets the property. */
public class Rates {
    private static final int BASE = Integer.parseInt(System.getProperty("shop.rate"));

    public static int twice() {
        return 2 * BASE;
    }
}
