// Bayesian CCA with normal priors on the weights' directions. docs/bayesian.md derives the density.
//
// It needs p <= q. The parameters are residuals from a normal approximation to the posterior given
// rho and gamma, so each is close to standard normal. The approximation affects speed alone: its
// Jacobian is exact.
//
// rep_vector(scalar, size) stands for the scalar in products with data, because it keeps stanc's
// struct-of-arrays memory layout.
functions {
  #include functions/pairs.stan
  #include functions/weights.stan

  // An increasing function of t with slope warp[1] at 0, and near 1 beyond warp[2]. It widens the
  // narrow component that a correlation's prior has at 0.
  real apply_warp(real t, data array[] real warp) {
    return t * (1 - (1 - warp[1]) / (1 + square(t / warp[2])));
  }

  real compute_warp_slope(real t, data array[] real warp) {
    real ratio_sq = square(t / warp[2]);
    return 1 - (1 - warp[1]) * (1 - ratio_sq) / square(1 + ratio_sq);
  }

  // Log density of a log penalty's auxiliary residual, given a direction in `size` dimensions.
  // Where the likelihood dominates, it follows the residual that the direction implies.
  real compute_penalty_log_density(real residual, real implied, real odds,
                                   data real saturation_odds, data real scale, int size) {
    real coupling = odds / (odds + saturation_odds);
    real variance = 2.0 / size + square((1 - coupling) * scale);
    return -0.5 * (square(residual - coupling * implied) / variance + log(variance));
  }
}
data {
  #include blocks/data.stan

  array[2] real<lower=0> lambda;           // of the inverse-Wishart priors
  array[2] int<lower=0, upper=1> learns_gamma;
  vector[p] x_log_spectrum;                // log eigenvalues of S, with mean 0
  vector[q] y_log_spectrum;

  int<lower=0, upper=1> is_exchangeable, has_tau;
  real<lower=0> tau_df, tau_scale;
  vector[p] x_unwhiten;                    // from whitened weights to standardised ones
  vector[q] y_unwhiten;

  // The normal approximation.
  array[2] real length_df, gamma_centre, gamma_scale;
  vector[p] x_centre_root;                 // root of the prior's whitened precision at gamma_centre
  vector[q] y_centre_root;
  array[2, k, 3] real log_penalty;         // that precision's factor: a quadratic in gamma's change
  int<lower=0, upper=1> samples_penalty;   // whether Y's penalty has an auxiliary residual
  int<lower=0, upper=1> samples_x_penalty; // the same for X, in the first pair, which must be centred
  array[2, k] real penalty_scale, penalty_saturation_odds;
  array[k] real z_scale;
  array[k] int<lower=0, upper=1> scales_with_gamma;
  array[k] real y_prior_power;             // below 1, b is partly centred
  array[2] real warp, ratio_warp;
  real half_saturation_odds;
  array[k] int<lower=0, upper=1> is_centred;  // the auxiliary metric of a is whitened, not the prior's
  array[k] matrix[p, p] x_basis;
  array[k] vector[p] x_linear_precision, x_saturating_precision, x_information;
}
transformed data {
  int off_diagonal_count = (k * (k - 1)) %/% 2;
  real nx = n + nu[1], ny = n + nu[2];
  vector[p] x_unwhiten_sq = square(x_unwhiten);
  vector[q] y_unwhiten_sq = square(y_unwhiten);
}
parameters {
  array[k] vector[p] x_direction;
  array[k] vector[q] y_direction;
  array[k] real x_length, y_length, z_raw;
  array[off_diagonal_count] real x_overlap, y_overlap;
  array[k * samples_penalty] real penalty_raw;
  array[samples_x_penalty] real x_penalty_raw;
  array[2] real gamma_raw;
  array[2 * has_tau] real tau_raw;
  vector[cell_count] cell_raw;
}
transformed parameters {
  array[k] vector[p] A;
  array[k] vector[q] B;
  array[k] real z;
  array[2] real gamma;
  real log_likelihood_ratio = 0;
  {
    array[2] real gamma_change;
    for (view in 1 : 2) {
      gamma_change[view] = learns_gamma[view] * gamma_raw[view] * gamma_scale[view];
      gamma[view] = gamma_centre[view] + gamma_change[view];
      jacobian += -0.5 * square(learns_gamma[view] ? (gamma[view] - gamma_mean) / gamma_sd
                                                   : gamma_raw[view]);
    }
    // The prior's inverse standard deviations. Their product does not depend on gamma.
    vector[p] x_log_sd = rep_vector(0.5 * gamma_change[1], p) .* x_log_spectrum;
    vector[p] x_prior_root = x_centre_root .* exp(-x_log_sd);
    vector[q] y_prior_root = y_centre_root
                             .* exp(rep_vector(-0.5 * gamma_change[2], q) .* y_log_spectrum);
    vector[q] y_prior_precision = square(y_prior_root);

    // A = Qx Tx and B = Qy Ty: orthonormal frames, by Gram-Schmidt, times triangular factors.
    // Px and Py are the same frames in the prior's metric. Each vector is stored unnormalised,
    // beside the reciprocal of its length or squared length.
    array[k] vector[p] Qx, Px;
    array[k] vector[q] Qy, Py;
    array[k] real x_scale, y_scale, x_prior_scale_sq, y_prior_scale_sq;
    real y_log_prior_volume = 0;
    int offset_index = 0;
    for (j in 1 : k) {
      if (is_ordered && j > 1) {
        real ratio_scale = inv_sqrt(1 + square(z[j - 1] / z_scale[j]));
        real unwarped = z_raw[j] * ratio_scale;
        real atanh_ratio = apply_warp(unwarped, ratio_warp);
        z[j] = z[j - 1] * tanh(atanh_ratio);
        jacobian += log(ratio_scale * compute_warp_slope(unwarped, ratio_warp))
                    + compute_mixture_log_density(atanh_ratio, ratio_mixture);
      } else {
        real unwarped = z_raw[j] * z_scale[j];
        z[j] = apply_warp(unwarped, warp);
        jacobian += log(compute_warp_slope(unwarped, warp))
                    + compute_mixture_log_density(z[j], mixture);
      }
      real odds = square(sinh(z[j])), slope = 0.5 * sinh(2 * z[j]);
      array[2] real log_change;            // of each view's penalty
      for (view in 1 : 2) {
        log_change[view] = gamma_change[view] * (log_penalty[view, j, 2]
                                                 + log_penalty[view, j, 3] * gamma_change[view]);
      }

      real x_residual = 0;
      if (samples_x_penalty && j == 1) {
        x_residual = x_penalty_raw[1] * penalty_scale[1, j];
      }

      // With b integrated out, a is Bingham, and its precision is nearly diagonal in x_basis.
      vector[p] x_odds = rep_vector(odds, p);
      vector[p] x_sd = inv_sqrt(1 + x_odds .* x_linear_precision[j]
                                + rep_vector(odds / (odds + half_saturation_odds), p)
                                  .* x_saturating_precision[j]);
      vector[p] u = x_basis[j] * (x_direction[j] .* x_sd);
      if (scales_with_gamma[j]) {
        // Non-centred in gamma on the axes where the prior dominates the likelihood.
        vector[p] log_factor = (x_log_sd - 0.5 * (log_change[1] + x_residual))
                               ./ (1 + x_odds .* x_information[j]);
        u = u .* exp(log_factor);
        jacobian += sum(log_factor);
      }
      // The direction prior is angular Gaussian. The length of u is auxiliary and chi(length_df),
      // and its projections on earlier pairs are auxiliary and standard normal.
      real x_penalty = exp(log_change[1]);
      vector[p] u_prior = u .* x_prior_root;
      for (i in 1 : j - 1) {
        real projection = dot_product(Qx[i], u) * x_scale[i];
        real product = dot_product(Px[i], u_prior);
        real coefficient = product * x_prior_scale_sq[i];
        u -= (projection * x_scale[i]) * Qx[i];
        u_prior -= coefficient * Px[i];
        if (is_centred[j]) {
          jacobian += 0.5 * (log(x_prior_scale_sq[i] / square(x_scale[i])) - square(projection));
        } else {
          jacobian += 0.5 * (log_change[1] - x_penalty * product * coefficient);
        }
      }
      real u_sq = dot_self(u), u_prior_sq = dot_self(u_prior);
      if (samples_x_penalty && j == 1) {
        real implied = log(p * u_sq / u_prior_sq) - log_penalty[1, j, 1] - log_change[1];
        jacobian += compute_penalty_log_density(x_residual, implied, odds,
                                                penalty_saturation_odds[1, j], penalty_scale[1, j], p);
      }
      real length_sq = is_centred[j] ? u_sq : x_penalty * u_prior_sq;
      x_scale[j] = inv_sqrt(u_sq);
      real log_tx = x_length[j] / sqrt(2 * nx);
      vector[p] a = (exp(log_tx) * x_scale[j]) * u;
      for (i in 1 : j - 1) {
        a += (x_overlap[offset_index + i] * x_scale[i] / sqrt(nx)) * Qx[i];
        jacobian += -0.5 * square(x_overlap[offset_index + i]);
      }
      jacobian += sum(log(x_sd)) + compute_bartlett_log_density(log_tx, nx, j)
                  + 0.5 * (length_df[1] * log(length_sq) - length_sq
                           - (p - j + 1) * log(u_prior_sq));

      // Given a, b is a ridge regression, whose covariance is diagonal.
      vector[q] image = cross * a;
      real y_log_penalty = log_penalty[2, j, 1] + log_change[2], penalty_residual = 0;
      if (samples_penalty) {
        penalty_residual = penalty_raw[j] * penalty_scale[2, j];
      }
      vector[q] y_sd;
      if (y_prior_power[j] == 1) {
        y_sd = inv_sqrt(rep_vector(odds, q) .* y_scatter
                        + exp(y_log_penalty + penalty_residual) * y_prior_precision);
      } else {
        real log_factor = y_prior_power[j] * (y_log_penalty + penalty_residual)
                          + (1 - y_prior_power[j]) * log(length_df[2]);
        y_sd = inv_sqrt(rep_vector(odds, q) .* y_scatter
                        + exp(y_prior_power[j] * log(y_prior_precision) + log_factor));
      }
      vector[q] mean_shift = slope * (y_sd .* image);
      vector[q] standardised = y_direction[j] + mean_shift;
      real df = length_df[2] + dot_self(mean_shift), standardised_sq = dot_self(standardised);
      vector[q] v = standardised .* y_sd;
      if (j > 1) {
        array[j - 1] vector[q] frame;      // the earlier pairs, orthogonal in y_sd's metric
        array[j - 1] real frame_sq;
        for (i in 1 : j - 1) {
          vector[q] axis = Qy[i] ./ y_sd;
          for (h in 1 : i - 1) {
            axis -= (dot_product(frame[h], axis) / frame_sq[h]) * frame[h];
          }
          frame_sq[i] = dot_self(axis);
          if (i < j - 1) {
            frame[i] = axis;
          }
          real product = dot_product(axis, standardised);
          real mean_product = dot_product(axis, mean_shift);
          standardised_sq -= square(product) / frame_sq[i];
          df -= square(mean_product) / frame_sq[i];
          jacobian += 0.5 * (log(frame_sq[i]) - square(product - mean_product) / frame_sq[i]);
          v -= (dot_product(Qy[i], v) * square(y_scale[i])) * Qy[i];
        }
      }
      vector[q] v_prior = v .* y_prior_root;
      for (i in 1 : j - 1) {
        v_prior -= (dot_product(Py[i], v_prior) * y_prior_scale_sq[i]) * Py[i];
      }
      real v_prior_sq = dot_self(v_prior);
      real log_v_prior_sq = log(v_prior_sq);
      y_scale[j] = inv_sqrt(dot_self(v));
      jacobian += sum(log(y_sd)) - y_log_prior_volume - lgamma(0.5 * df)
                  + 0.5 * (df * log(0.5 * standardised_sq) - standardised_sq
                           - (q - j + 1) * log_v_prior_sq);
      if (samples_penalty) {
        real implied = log(q - j + 1) - log_v_prior_sq - 2 * log(y_scale[j]) - y_log_penalty;
        jacobian += compute_penalty_log_density(penalty_residual, implied, odds,
                                                penalty_saturation_odds[2, j], penalty_scale[2, j], q);
      }

      // The length of b is a residual from its conditional mode, which solves a quadratic.
      real vv = dot_product(y_scatter .* v, v) * square(y_scale[j]);
      real uv = dot_product(image, v) * y_scale[j];
      real quadratic = ny + odds * vv, half_linear = 0.5 * slope * uv / quadratic;
      real ty_mode = half_linear + sqrt(square(half_linear) + (ny + j) / quadratic);
      real log_ty_sd = inv_sqrt(quadratic * square(ty_mode) + ny + j);
      real log_ty = log(ty_mode) + log_ty_sd * y_length[j];
      real ty = exp(log_ty);
      vector[q] b = (ty * y_scale[j]) * v;
      jacobian += log(log_ty_sd) + compute_bartlett_log_density(log_ty, ny, j);
      if (j == 1) {
        vv *= square(ty);
        uv *= ty;
      } else {
        real overlap_sd = inv_sqrt(quadratic);
        for (i in 1 : j - 1) {
          real overlap = slope * y_scale[i] * dot_product(Qy[i], image) / quadratic
                         + overlap_sd * y_overlap[offset_index + i];
          b += (overlap * y_scale[i]) * Qy[i];
          jacobian += -0.5 * ny * square(overlap);
        }
        jacobian += (j - 1) * log(overlap_sd);
        vv = dot_product(y_scatter .* b, b);
        uv = dot_product(image, b);
      }
      log_likelihood_ratio += compute_log_likelihood_ratio(dot_product(x_scatter .* a, a), vv, uv,
                                                           odds, slope, n);
      A[j] = a;
      B[j] = b;
      if (j < k) {
        Qx[j] = u;
        Qy[j] = v;
        Px[j] = u_prior;
        Py[j] = v_prior;
        x_prior_scale_sq[j] = inv(u_prior_sq);
        y_prior_scale_sq[j] = inv(v_prior_sq);
        y_log_prior_volume += 0.5 * log_v_prior_sq;
      }
      offset_index += j - 1;
    }
  }
}
model {
  target += log_likelihood_ratio;
  #include blocks/augmentation.stan
  if (is_exchangeable) {
    array[k, k] real x_gram, y_gram, x_prior_gram, y_prior_gram;
    vector[p] x_factor = x_unwhiten_sq .* exp(rep_vector(-gamma[1], p) .* x_log_spectrum);
    vector[q] y_factor = y_unwhiten_sq .* exp(rep_vector(-gamma[2], q) .* y_log_spectrum);
    for (j in 1 : k) {
      for (i in 1 : j) {
        x_gram[j, i] = dot_product(A[i], x_unwhiten_sq .* A[j]);
        y_gram[j, i] = dot_product(B[i], y_unwhiten_sq .* B[j]);
        x_prior_gram[j, i] = dot_product(A[i], x_factor .* A[j]);
        y_prior_gram[j, i] = dot_product(B[i], y_factor .* B[j]);
      }
    }
    target += compute_exchangeable_log_ratio(x_prior_gram)
              + compute_exchangeable_log_ratio(y_prior_gram);
    if (has_tau) {
      target += compute_normal_log_ratio(x_gram, x_prior_gram, tau_raw[1], p, nu[1], lambda[1],
                                         tau_df, tau_scale)
                + compute_normal_log_ratio(y_gram, y_prior_gram, tau_raw[2], q, nu[2], lambda[2],
                                           tau_df, tau_scale);
    }
  }
}
