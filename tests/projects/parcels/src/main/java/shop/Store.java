package shop;

import java.io.File;
import java.time.LocalDate;
import org.apache.commons.io.FileUtils;
import org.apache.commons.io.FilenameUtils;

public class Store {
    public static boolean clear(String name) {
        return new File(name).delete();
    }

    public static boolean discard(String name) {
        return FileUtils.deleteQuietly(new File(name));
    }

    public static String kind(String name) {
        return FilenameUtils.getExtension(name);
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
