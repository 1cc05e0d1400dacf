package shop;

import java.util.ArrayList;
import java.util.List;

public class Parcel {
    public enum Speed { SLOW, FAST }

    private final String country;
    private final List<Integer> weights = new ArrayList<>();

    public Parcel(String country) {
        this.country = country;
    }

    public void add(int grams) {
        if (grams <= 0 || grams > 5000) {
            throw new IllegalArgumentException("no such weight");
        }
        weights.add(grams);
    }

    public int getGrams() {
        int total = 0;
        for (int index = 0; index < weights.size(); index++) {
            total += weights.get(index);
        }
        return total;
    }

    public int price(Speed speed) {
        int cents = zone() + getGrams() / 10;
        return speed == Speed.FAST ? cents * 2 : cents;
    }

    private int zone() {
        switch (country) {
            case "US":
                return 400;
            case "CA":
            case "MX":
                return 900;
            default:
                return 1500;
        }
    }

    public static int boxes(int items) {
        int boxes = 0;
        while (items > 0 && boxes < 100) {
            items = items - 12;
            boxes++;
        }
        return boxes;
    }

    public static String label(String name) {
        return name.trim().isEmpty() ? "unknown" : name.trim();
    }

    /** The planted bug: an empty name has no first letter. */
    public static char initial(String name) {
        return Character.toUpperCase(name.charAt(0));
    }
}
