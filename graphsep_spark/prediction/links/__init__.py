"""Link prediction: candidate generation, pair features, the ranking model and its evaluation."""
