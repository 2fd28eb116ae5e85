/* Each function has its bug if its last argument is true. */
#include <ruby.h>

struct note {
    VALUE text;
    const char *bytes;
    int is_marked;
};

static void mark_note(void *data) {
    struct note *note = data;
    if (note->is_marked) rb_gc_mark(note->text);
}

static const rb_data_type_t note_type = {"note", {mark_note, RUBY_TYPED_DEFAULT_FREE, NULL}};

static VALUE new_note(VALUE self, VALUE text, VALUE bug) {
    struct note *note;
    VALUE object = TypedData_Make_Struct(rb_cObject, struct note, &note_type, note);
    *note = (struct note){text, RSTRING_PTR(text), !RTEST(bug)};
    return object;
}

static VALUE first_byte(VALUE self, VALUE object) {
    const volatile char *bytes = ((struct note *)rb_check_typeddata(object, &note_type))->bytes;
    int first = bytes[0]; /* @access:mark */
    return INT2NUM(first);
}

static VALUE fill(VALUE self, VALUE bug) {
    volatile char *bytes = ALLOC_N(char, 10);                     /* @alloc:overrun */
    for (int i = 0; i < (RTEST(bug) ? 11 : 10); i++) bytes[i] = 1; /* @access:overrun */
    xfree((void *)bytes);
    return Qtrue;
}

static VALUE refuse(VALUE self, VALUE bug) {
    char *volatile scratch = ALLOC_N(char, 100); /* @alloc:refuse */
    if (!RTEST(bug)) xfree(scratch);
    scratch = NULL;
    rb_raise(rb_eArgError, "refused");
}

static VALUE call_back(VALUE self) {
    volatile VALUE result = rb_yield(Qnil);
    return result;
}

static VALUE rule(VALUE self) { return rb_str_times(rb_str_new_cstr("-"), INT2NUM(5000)); }

/* Correct: the collector is off while only a block of C's holds the strings. */
static VALUE rules(VALUE self) {
    VALUE *all = malloc(20 * sizeof *all);
    rb_gc_disable();
    for (int i = 0; i < 20; i++) all[i] = rule(self);
    VALUE array = rb_ary_new_from_values(20, all);
    rb_gc_enable();
    free(all);
    return array;
}

static VALUE listener;

static VALUE listen(VALUE self, VALUE object, VALUE bug) {
    if (!RTEST(bug)) rb_gc_register_address(&listener);
    listener = object;
    return Qtrue;
}

static VALUE notify(VALUE self) {
    volatile VALUE result = rb_funcallv(listener, rb_intern("size"), 0, NULL); /* @access:moved */
    return result;
}

void Init_faulty(void) {
    rb_define_global_function("listen", listen, 2);
    rb_define_global_function("notify", notify, 0);
    malloc(10); /* What the set-up loses once is no error. */
    rb_define_global_function("rules", rules, 0);
    rb_define_global_function("new_note", new_note, 2);
    rb_define_global_function("first_byte", first_byte, 1);
    rb_define_global_function("fill", fill, 1);
    rb_define_global_function("refuse", refuse, 1);
    rb_define_global_function("call_back", call_back, 0);
    rb_define_global_function("rule", rule, 0);
}
