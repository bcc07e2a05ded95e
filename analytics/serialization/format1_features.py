"""The classifiers' feature columns in model format 1, which did not store them. Frozen data."""

CONTINUOUS_DELAYED = """
    error_floor residual_change_1 residual_change_48 scaled_value estimate_spread local_scale
    estimate_change mean_estimate_change estimate_anomaly flat_length flat_expected_change
    flat_expected_path flat_start_score change_rate_before flat_improbability
    flat_two_sided_improbability flat_end_score past_score past_residual_score past_residual_jump
    past_deviation_3 past_deviation_12 past_deviation_60 past_deviation_240 past_edge_score_5
    past_edge_age_5 past_edge_offset_5 past_edge_score_40 past_edge_age_40 past_edge_offset_40
    past_edge_score_240 past_edge_age_240 past_edge_offset_240 past_jump_sum_8 past_jump_sum_120
    past_roughness_ratio past_residual_roughness future_score future_residual_score
    future_residual_jump future_deviation_3 future_deviation_12 future_deviation_60
    future_deviation_240 future_edge_score_5 future_edge_age_5 future_edge_offset_5
    future_edge_score_40 future_edge_age_40 future_edge_offset_40 future_edge_score_240
    future_edge_age_240 future_edge_offset_240 future_jump_sum_8 future_jump_sum_120
    future_roughness_ratio future_residual_roughness median_deviation_1 median_deviation_4
    median_deviation_40 residual_ratio_1 residual_deviation_1 residual_ratio_4 residual_deviation_4
    residual_ratio_12 residual_deviation_12 smooth_deviation_50 smooth_deviation_300
    centred_roughness large_jump_rate offset_score offset_regret offset_length offset_size
    offset_mismatch offset_shift offset_min_edge_score offset_persistence drift_score drift_gain
    drift_length drift_size drift_end_score drift_pair_score drift_position drift_displacement
    drift_expected_size step_score step_ramp_ratio step_pair_ratio step_size
"""

CONTINUOUS_LIVE = """
    error_floor residual_change_1 residual_change_48 scaled_value estimate_spread local_scale
    estimate_change mean_estimate_change estimate_anomaly flat_length flat_expected_change
    flat_expected_path flat_start_score change_rate_before flat_improbability past_score
    past_residual_score past_residual_jump past_deviation_3 past_deviation_12 past_deviation_60
    past_deviation_240 past_edge_score_5 past_edge_age_5 past_edge_offset_5 past_edge_score_40
    past_edge_age_40 past_edge_offset_40 past_edge_score_240 past_edge_age_240 past_edge_offset_240
    past_jump_sum_8 past_jump_sum_120 past_roughness_ratio past_residual_roughness signed_score
    score_lag_1 change_lag_1 score_lag_2 change_lag_2 score_lag_3 change_lag_3 score_lag_5
    change_lag_5
"""

RAIN_DELAYED = """
    negative_log_likelihood excess deficit standardised_error ratio above_neighbours
    below_neighbours tenfold_gain unit_gain off_resolution decimal_shift unusual_integer
    repeated_total repeated_maximum tenfold_run_gain fraction_run_gain low_catch_run_gain
    high_catch_run_gain shift_gain shift_run_gain shift_clipped_run_gain shift_short_run_gain
    shift_two_sided_gain long_shift_run_gain long_shift_gain dry_two_sided_score dry_score
    dry_clipped_score dry_deficit accumulation_gain accumulation_excess sqrt_total predicted_centre
    predicted_spread resolution shift_direction mean_shift_gain dry_score_before dry_score_after
    dry_length dry_edge_distance accumulation_error accumulation_length accumulation_ratio
    neighbour_mean neighbour_scatter neighbour_maximum neighbour_day_before neighbour_day_after
    neighbour_wet_fraction regression_error season previous_sqrt_total previous_excess
    next_sqrt_total next_excess total_ratio_1 total_difference_1 total_ratio_4 total_difference_4
    mean_log_likelihood_3 mean_log_likelihood_15
"""

RAIN_LIVE = """
    negative_log_likelihood excess deficit standardised_error ratio above_neighbours
    below_neighbours tenfold_gain unit_gain off_resolution decimal_shift unusual_integer
    repeated_total repeated_maximum tenfold_run_gain fraction_run_gain low_catch_run_gain
    high_catch_run_gain shift_gain shift_run_gain shift_clipped_run_gain shift_short_run_gain
    shift_two_sided_gain long_shift_run_gain long_shift_gain dry_two_sided_score dry_score
    dry_clipped_score dry_deficit accumulation_gain accumulation_excess sqrt_total predicted_centre
    predicted_spread resolution shift_direction mean_shift_gain dry_score_before dry_score_after
    dry_length dry_edge_distance accumulation_error accumulation_length accumulation_ratio
    neighbour_mean neighbour_scatter neighbour_maximum neighbour_day_before neighbour_day_after
    neighbour_wet_fraction regression_error season previous_sqrt_total previous_excess total_ratio_1
    total_difference_1 total_ratio_4 total_difference_4 mean_log_likelihood_3 mean_log_likelihood_15
"""

CURRENTS = """
    expected_error flat_length temporal_residual projected_temporal_residual residual_size
    residual_score residual_projection residual_cell_ratio residual_heading_ratio
    residual_ring_ratio without_cell_size without_cell_score without_cell_projection
    without_cell_cell_ratio without_cell_heading_ratio without_cell_ring_ratio without_adjacent_size
    without_adjacent_score without_adjacent_projection without_adjacent_cell_ratio
    without_adjacent_heading_ratio without_adjacent_ring_ratio patch_score patch_shift
    patch_cell_count patch_residual_ratio patch_fit patch_onset patch_onset_error patch_edge_error
    patch_weak_edge_fraction patch_roughness patch_outer_gradient patch_edge_fraction
    patch_cell_ratio patch_residual_score_ratio noise_cell noise_heading noise_rings noise_ring_1
    noise_ring_2 noise_adjacent value_ring_1_p0 value_ring_1_p30 value_ring_1_p50 value_ring_1_p75
    value_ring_1_p100 value_ring_2_p0 value_ring_2_p30 value_ring_2_p50 value_ring_2_p75
    value_ring_2_p100 value_lag_1_min value_lag_1_max value_lag_2_min value_lag_2_max
    value_min_change temporal_ring_1_p0 temporal_ring_1_p30 temporal_ring_1_p50 temporal_ring_1_p75
    temporal_ring_1_p100 temporal_ring_2_p0 temporal_ring_2_p30 temporal_ring_2_p50
    temporal_ring_2_p75 temporal_ring_2_p100 temporal_lag_1_min temporal_lag_1_max
    temporal_lag_2_min temporal_lag_2_max temporal_min_change gdop gdop_time_ratio gdop_space_ratio
    radials radials_time_ratio radials_space_ratio ring_1_probability ring_1_similarity
    ring_2_probability ring_2_similarity lag_1_probability lag_1_similarity lag_2_probability
    lag_2_similarity previous_probability
"""
