"""The figures that the papers print, as text so that each keeps its digits.

M. A. Hmani, D. Petrovska-Delacrétaz and B. Dorizzi, Locality preserving binary face
representations using auto-encoders, IET Biometrics 11(5), 2022.

P. Drozdowski, F. Struck, C. Rathgeb and C. Busch, Benchmarking binarisation schemes for deep face
templates, ICIP 2018.
"""

FLOATS = 128  # in each embedding of both papers
LENGTHS = (128, 256, 512, 1024, 2048, 4096)


def _rows(text: str) -> list[list[str]]:
    return [line.split() for line in text.strip().splitlines()]


# Length; accuracy on LFW and on MOBIO.
HMANI_1 = _rows("""
    floats  97.52  90.58
    median  89.32  79.74
    128     91.73  82.50
    256     93.18  83.50
    512     94.12  84.23
    1024    93.62  81.46
    2048    93.07  79.46
    4096    81.13  53.60
""")

# Length; share of ones; entropy.
HMANI_2 = _rows("""
    128   0.487  98.26
    256   0.532  113.87
    512   0.514  163.4
    1024  0.496  116.65
    2048  0.511  143.92
    4096  0.503  49.87
""")

# Length; accuracy on LFW and on MOBIO, each trained on the raw and on the cleaned MS-Celeb-1M.
HMANI_3 = _rows("""
    floats  97.52  99.22  90.58  98.93
    median  89.32  93.22  79.74  90.15
    128     94.88  97.30  81.31  95.27
    256     95.37  97.50  87.62  97.84
    512     95.85  98.80  87.11  98.28
    1024    96.32  99.12  89.35  98.87
    2048    95.06  99.00  85.60  98.58
    4096    95.15  99.00  80.12  98.90
""")

# Length; share of ones and entropy, each raw and cleaned.
HMANI_4 = _rows("""
    128   0.497  0.489  112.22  116.20
    256   0.486  0.481  205.67  233.59
    512   0.493  0.482  252.01  473.74
    1024  0.506  0.454  261.29  944.24
    2048  0.498  0.315  223.99  1679.25
    4096  0.826  0.308  179.08  3349.47
""")

# Encoding; length, which the paper misprints as 348 for LSSC; accuracy on LFW; entropy.
HMANI_5 = _rows("""
    DBR     256   97.28  253.23
    DBR     1024  84.25  650.50
    BRGC    256   97.37  146.04
    BRGC    1024  96.17  561.74
    LSSC    384   97.38  148.60
    LSSC    1024  98.62  409.03
    Sparse  512   96.93  275.31
    Sparse  1024  94.35  418.67
""")
HMANI_5_FLOATS = ["99.22", ""]
HMANI_5_AUTO_ENCODER = ["99.12", "944.24"]

# As Table 3.
HMANI_6 = _rows("""
    median  98.32  98.00  99.72  99.67
    128     98.27  98.82  99.88  99.67
    256     99.68  99.22  99.91  99.88
    512     100    99.80  100    100
    1024    100    99.88  100    100
    2048    100    99.88  100    100
    4096    100    99.77  100    100
""")

# Length; HTER of women and of men for approach (a), for (b) raw and for (b) cleaned.
HMANI_A2 = _rows("""
    128   20.10  11.37  21.55  7.87   6.00  2.48
    256   15.77  10.27  12.41  6.83   5.00  1.35
    512   17.54  9.35   11.37  5.42   4.34  1.51
    1024  16.60  14.09  9.82   5.48   5.26  1.27
    2048  17.93  16.52  13.64  6.45   4.32  1.33
    4096  46.80  47.26  25.87  10.68  4.29  1.38
""")

# Set; subjects; images; genuine and impostor comparisons.
DROZDOWSKI_2 = _rows("""
    AR     133  741     1,757    8,777
    FERET  994  2,722   3,649    493,520
    FRGC   370  11,358  219,851  68,264
""")

# Encoding; quantisation; length; EER on FERET and on FRGC, each with FaceNet and with OpenFace.
DROZDOWSKI_3 = _rows("""
    Boolean  equal-width     128  0.47  3.34  2.85  9.10
    Boolean  equal-probable  128  0.49  3.56  2.80  9.49
    DBR      equal-width     256  0.52  3.46  2.99  9.31
    DBR      equal-width     384  0.98  3.85  3.72  10.10
    DBR      equal-probable  256  0.71  3.65  3.31  9.30
    DBR      equal-probable  384  0.76  3.75  3.60  9.36
    BRGC     equal-width     256  0.29  2.87  2.32  7.95
    BRGC     equal-width     384  0.31  2.99  2.36  8.17
    BRGC     equal-probable  256  0.35  3.20  2.61  8.33
    BRGC     equal-probable  384  0.36  3.30  2.73  8.42
    LSSC     equal-width     384  0.29  2.82  2.32  7.88
    LSSC     equal-probable  384  0.29  2.92  2.40  7.97
    Sparse   equal-width     512  0.34  3.13  2.54  8.49
    Sparse   equal-probable  512  0.47  3.36  2.92  8.63
""")
DROZDOWSKI_3_FLOATS = ["0.23", "2.68", "2.13", "7.35"]  # from the text

# Length; instructions a comparison.
DROZDOWSKI_4 = _rows("""
    floats  383
    128     5
    256     11
    384     17
    512     23
""")
