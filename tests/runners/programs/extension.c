#include <ruby.h>

#include "faulty.h"

static VALUE call(VALUE self, VALUE action, VALUE address) {
    return SIZET2NUM((size_t)act(NUM2INT(action), (double)NUM2SIZET(address)));
}

void Init_extension(void) { rb_define_global_function("native", call, 2); }
