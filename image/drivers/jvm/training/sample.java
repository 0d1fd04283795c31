// The classes that a driver loads for its sample go into its archive. So each does ordinary things.
import java.util.List;

record Word(String text, int count) {}

public class Main {
    public static void main(String[] arguments) {
        var counts = new HashMap<String, Integer>();
        for (String text : "to be or not".split(" ")) counts.merge(text, 1, Integer::sum);
        List<Word> words = counts.keySet().stream().map(text -> new Word(text, 1)).toList();
        System.out.printf("%s %d%n", "words: " + words, words.size());
    }
}

int total = 0;
Main.main(null);
total + 1
