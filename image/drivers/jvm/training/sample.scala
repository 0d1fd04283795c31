import scala.collection.mutable

case class Word(text: String, count: Int)

object Words:
  def describe(word: Option[Word]): String = word match
    case Some(Word(text, count)) if count > 0 => s"$text $count"
    case _ => "none"

val words = "to be or not".split(" ").toList.groupBy(identity).map((text, all) => Word(text, all.size))
var seen = mutable.Map[String, Int]()
for i <- 0 until 2 do println(Words.describe(words.headOption))
words.map(_.count).sum
