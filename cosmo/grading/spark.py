from cosmo.grading.sandbox import require_spark as require_spark
