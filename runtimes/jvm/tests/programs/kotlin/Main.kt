package elsewhere

import app.Natives

inline fun firstOf(block: Long): Int {
    return Natives.peek(block) // @access
}

fun main() {
    val block = Natives.make(16) // @alloc
    Natives.drop(block) // @free
    println(firstOf(block)) // @access
}
