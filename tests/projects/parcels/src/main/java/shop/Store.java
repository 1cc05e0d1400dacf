package shop;

import java.io.File;
import java.time.LocalDate;

public class Store {
    public static boolean clear(String name) {
        return new File(name).delete();
    }

    public static boolean save() throws java.io.IOException {
        new java.util.Formatter("target/saved").close();
        return true;
    }

    public static LocalDate opened() {
        return LocalDate.now();
    }

    public static String folder() {
        return System.getProperty("user.dir") + "/store";
    }

    public static int shelves(int boxes) {
        return boxes / 8;
    }
}
