package tally;

public class Words {
    public static String shout(String text) {
        return text.toUpperCase();
    }
}
