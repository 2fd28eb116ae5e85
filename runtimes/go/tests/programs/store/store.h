typedef struct { int cells[16]; } row;

row *row_new(void);
void row_free(row *it);
int row_cell(const row *it, int index);
int visit(int depth);
int visit_in_thread(int depth);
