import groovy.json.JsonOutput

class Word {
    String text
    int count
}

def describe(word) { word.count > 0 ? "${word.text} ${word.count}" : 'none' }

def words = 'to be or not'.tokenize().countBy { it }.collect { text, n -> new Word(text: text, count: n) }
for (i in 0..<2) println describe(words[i])
println JsonOutput.toJson([total: 1 + 2])
words*.count.sum()
