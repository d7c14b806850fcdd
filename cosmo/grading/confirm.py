from cosmo.grading.grader import Grader

ConfirmingGrader = Grader
