//! Takes releases over from Fleet and Helm, and hands them back.
