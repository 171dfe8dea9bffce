/* How Python calls the kernel. This hands over numbers, and decides nothing. */

typedef __INT64_TYPE__ Word;
typedef __PTRDIFF_TYPE__ Size;

/* From Python's stable ABI, as of 3.11, so that a build needs none of Python's headers. */
typedef struct Object Object;
typedef struct {
    char *start;
    Object *owner;
    Size bytes, item_bytes;
    int is_read_only, dimensions;
    char *format;
    Size *shape, *strides, *suboffsets;
    void *internal;
} Buffer;
typedef struct {
    const char *name;
    Object *(*function)(Object *self, Object *const *given, Size count);
    int flags;
    const char *doc;
} Method;
enum { SIMPLE = 0, WRITABLE = 0x1, FORMAT = 0x4, IN_ROWS = 0x38, FASTCALL = 0x80 };
extern Object _Py_NoneStruct, *PyExc_ValueError;
int PyObject_GetBuffer(Object *, Buffer *, int);
void PyBuffer_Release(Buffer *), PyErr_Clear(void), PyErr_SetString(Object *, const char *);
Object *PyBool_FromLong(long), *PyLong_FromLongLong(long long), *Py_NewRef(Object *);
Object *PyTuple_GetItem(Object *, Size), *PyObject_CallNoArgs(Object *), *PyErr_Occurred(void);
Object *PyCMethod_New(const Method *, Object *, Object *, Object *);
char *PyBytes_AsString(Object *);
double PyFloat_AsDouble(Object *);

/* The start of an ndarray, which is the same in every NumPy 1 and 2. Asking one for its buffer
   would take a seventh of a step. */
typedef struct {
    Size references;
    Object *type;
    char *start;
    int dimensions;
    Size *shape, *strides;
    Object *base, *dtype;
} NumpyArray;

/* In Numba's convention: anything but 0 is an error. */
int kernel_run(Word *taken, void **error, void *setup, void *state, void *words, const void *rows,
               Word count, Word width, void *trace, Word room);

/* `library.bind` packs this, as the first item of each method's self. The second is what to call
   after an error. */
typedef struct {
    void *setup, *state;
    Word *permit;
    Object *ndarray, *float64;
    Word joints, reads_wrench;
} Kernel;
enum { WRENCH_WORDS = 6, MOST_WORDS = 1 + 3 * MAX_JOINTS + WRENCH_WORDS };

static const Kernel *kernel_of(Object *self) {
    return (const Kernel *)PyBytes_AsString(PyTuple_GetItem(self, 0));
}

static Object *refuse(void) {
    PyErr_SetString(PyExc_ValueError, "the kernel was handed memory of the wrong size or type");
    return 0;
}

static int is_table(const Buffer *buffer) {
    return buffer->dimensions == 2 && buffer->format[0] == 'd' && !buffer->format[1];
}

/* Return how many rows were taken, or -1 with an exception set. */
static Word run(Object *self, const Kernel *kernel, const void *rows, Word count, Word width,
                void *trace, Word room) {
    Word taken;
    void *error, *state = kernel->state;
    if (!kernel_run(&taken, &error, kernel->setup, state, state, rows, count, width, trace, room))
        return taken;
    PyObject_CallNoArgs(PyTuple_GetItem(self, 1));
    return -1;
}

static Object *step(Object *self, const Kernel *kernel, const double *row, Word width) {
    Word taken = run(self, kernel, row, 1, width, 0, 0);
    return taken < 0 ? 0 : taken ? PyBool_FromLong(*kernel->permit) : Py_NewRef(&_Py_NoneStruct);
}

static Object *feed(Object *self, Object *const *given, Size count) {
    const Kernel *kernel = kernel_of(self);
    Buffer rows, trace;
    Word taken = -1;
    if (count == 2 && !PyObject_GetBuffer(given[0], &rows, IN_ROWS | FORMAT)) {
        if (!PyObject_GetBuffer(given[1], &trace, IN_ROWS | FORMAT | WRITABLE)) {
            if (is_table(&rows) && is_table(&trace) && trace.shape[1] == TRACE_WORDS)
                taken = run(self, kernel, rows.start, rows.shape[0], rows.shape[1], trace.start,
                            trace.shape[0]);
            PyBuffer_Release(&trace);
        }
        PyBuffer_Release(&rows);
    }
    return taken >= 0 ? PyLong_FromLongLong(taken) : PyErr_Occurred() ? 0 : refuse();
}

static Object *take_packed(Object *self, Object *const *given, Size count) {
    const Kernel *kernel = kernel_of(self);
    Word width = 1 + 3 * kernel->joints;
    double row[MOST_WORDS];
    Buffer sample;
    if (count != 1 || PyObject_GetBuffer(given[0], &sample, SIMPLE)) return refuse();
    int has_wrench = sample.bytes == 8 * (width + WRENCH_WORDS);
    int fits = has_wrench || sample.bytes == 8 * width;
    if (fits) __builtin_memcpy(row, sample.start, sample.bytes);
    PyBuffer_Release(&sample);
    if (has_wrench && kernel->reads_wrench) width += WRENCH_WORDS;
    return fits ? step(self, kernel, row, width) : refuse();
}

static int copy_joints(const Kernel *kernel, Object *given, double *target) {
    const NumpyArray *array = (const NumpyArray *)given;
    int fits = array->type == kernel->ndarray && array->dtype == kernel->float64 &&
               array->dimensions == 1 && array->shape[0] == kernel->joints;
    for (Word j = 0; fits && j < kernel->joints; j++)
        __builtin_memcpy(target + j, array->start + j * array->strides[0], 8);
    return fits;
}

static Object *take_arrays(Object *self, Object *const *given, Size count) {
    if (count != 4) return refuse();
    const Kernel *kernel = kernel_of(self);
    Word n = kernel->joints;
    double row[MOST_WORDS];
    row[0] = PyFloat_AsDouble(given[0]);
    int fits = row[0] != -1 || !PyErr_Occurred();
    for (int k = 0; fits && k < 3; k++) fits = copy_joints(kernel, given[1 + k], row + 1 + k * n);
    if (fits) return step(self, kernel, row, 1 + 3 * n);
    PyErr_Clear();
    return Py_NewRef(&_Py_NoneStruct);
}

static Object *show(Object *self, Object *const *given, Size count) {
    return run(self, kernel_of(self), 0, 0, 0, 0, 0) < 0 ? 0 : Py_NewRef(&_Py_NoneStruct);
}

/* In the order of `library.Calls`, which says what each does. */
static const Method METHODS[] = {
    {"feed", feed, FASTCALL},
    {"take_packed", take_packed, FASTCALL},
    {"take_arrays", take_arrays, FASTCALL},
    {"show", show, FASTCALL},
};

__attribute__((visibility("default"))) Object *method(int index, Object *self) {
    return PyCMethod_New(METHODS + index, self, 0, 0);
}
