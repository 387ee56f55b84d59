/* From C or C++: the circle that best fits some points, by Kasa's linear method. */
#include <lsqcore.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const lsqcore_api *lsq;

/* Needs no GIL. Returns an lsqcore status, or -1 without memory. */
static int fit_circle(const double *xy, ptrdiff_t n, double *x, double *y, double *radius)
{
    const size_t work_bytes = lsq->lstsq_work_bytes(n, 3, 1);
    double *rows = (double *)malloc(4 * n * sizeof(double) + work_bytes), found[3];
    if (!rows) return -1;
    /* With (u, v) measured from the first point, u^2 + v^2 = 2 a u + 2 b v + c. */
    for (ptrdiff_t i = 0; i < n; i++) {
        const double u = xy[2 * i] - xy[0], v = xy[2 * i + 1] - xy[1];
        double *row = rows + 4 * i;
        row[0] = 2 * u, row[1] = 2 * v, row[2] = 1, row[3] = u * u + v * v;
    }
    const int status = lsq->lstsq(LSQCORE_ROW_MAJOR, n, 3, 1, rows, 4, rows + 3, 4, found, 1, NULL,
                                  rows + 4 * n, work_bytes);
    free(rows);
    if (status != LSQCORE_OK) return status;
    *x = xy[0] + found[0], *y = xy[1] + found[1];
    *radius = sqrt(found[2] + found[0] * found[0] + found[1] * found[1]);
    return LSQCORE_OK;
}

static PyObject *fit(PyObject *self, PyObject *points)
{
    Py_buffer view;
    double x = 0, y = 0, radius = 0;
    int status;
    (void)self;
    if (PyObject_GetBuffer(points, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) return NULL;
    if (view.ndim != 2 || view.shape[1] != 2 || strcmp(view.format, "d") != 0) {
        PyBuffer_Release(&view);
        return PyErr_Format(PyExc_TypeError, "points must be float64, of shape (n, 2)");
    }
    Py_BEGIN_ALLOW_THREADS
    status = fit_circle((const double *)view.buf, view.shape[0], &x, &y, &radius);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&view);
    if (status < 0) return PyErr_NoMemory();
    if (status != LSQCORE_OK) return PyErr_Format(PyExc_ValueError, "%s", lsq->message(status));
    return Py_BuildValue("ddd", x, y, radius);
}

static int initialise(PyObject *self)
{
    (void)self;
    lsq = lsqcore_import();
    return lsq ? 0 : -1;
}

static PyMethodDef methods[] = {
    {"fit", fit, METH_O, "The centre's x and y, and the radius."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, (void *)initialise},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "circles", NULL, 0, methods, slots, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit_circles(void) { return PyModuleDef_Init(&definition); }
