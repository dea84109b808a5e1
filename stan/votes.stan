// A nonparametric ordered-logit model of roll calls.
//
//   utility[voter, roll call]
//     = intensity[period] * sum(ideal_point[voter, period] .* loading[roll call] .* salience[period])
//
// A vote is no, abstain or yes as its utility plus logistic noise falls below, between or above the roll call's two
// cutpoints. A voter's first ideal point comes from a Dirichlet-process mixture of regimes, and each later one adds a
// multivariate Student-t step. With one point per voter there are no steps, and ideal points are fixed. Salience is a
// stick-breaking process in which each period is centred on the one before.
//
// Parameters are unconstrained, and are measured from a start in units that come as data. That changes how fast
// inference goes and what mean-field ADVI can express, and leaves the posterior as it is.
functions {
  // The log of a gamma variable.
  real log_gamma_lpdf(vector x, vector shape_rate) {
    return shape_rate[1] * sum(x) - shape_rate[2] * sum(exp(x));
  }

  // Unpack lower-triangular matrices that come row by row.
  array[] matrix unpack_lower_triangular(array[] vector packed, int width) {
    array[size(packed)] matrix[width, width] full = rep_array(rep_matrix(0, width, width), size(packed));
    for (n in 1:size(packed)) {
      for (i in 1:width) {
        full[n, i, 1:i] = segment(packed[n], choose(i, 2) + 1, i)';
      }
    }
    return full;
  }

  // Log salience, a row per period, as a density of its log ratios. The first period's sticks are Beta(1, tau).
  // Later sticks are Beta(zeta * previous[d], zeta * (1 - sum(previous[1:d]))), which is Dirichlet(zeta * previous).
  real stick_breaking_lpdf(matrix log_salience, real log_tau, real log_zeta, real shape_floor) {
    int P = rows(log_salience);
    int D = cols(log_salience);
    real lp = (D - 1) * log_tau + sum(log_salience[1]) + (exp(log_tau) - 1) * log_salience[1, D];
    for (d in 2:(D - 1)) {
      lp -= log_sum_exp(log_salience[1, d:D]);
    }
    if (P > 1) {
      matrix[P - 1, D] log_shape = log_zeta + log_salience[1:(P - 1)];
      matrix[P - 1, D] shape = exp(log_shape) + shape_floor;
      lp += (P - 1) * lgamma(exp(log_zeta) + D * shape_floor) - sum(lgamma(shape))
            + dot_product(to_vector(shape), to_vector(log_salience[2:P]));
    }
    return lp;
  }

  // First ideal points, a row per voter, with each voter's regime summed out.
  real regimes_lpdf(matrix ideal_point, vector stick, matrix centre, vector log_spread) {
    int K = rows(centre);
    vector[K] log_share = append_row(log_inv_logit(stick), 0) + append_row(0, cumulative_sum(log1m_inv_logit(stick)));
    vector[K] precision = exp(-2 * log_spread);
    vector[K] level = log_share - cols(centre) * log_spread - 0.5 * precision .* rows_dot_self(centre);
    // Expanding the squared distances makes all voters and regimes one product.
    matrix[K, rows(ideal_point)] joint
      = append_col(diag_pre_multiply(precision, centre), append_col(-0.5 * precision, level))
        * append_col(ideal_point, append_col(rows_dot_self(ideal_point), ones_vector(rows(ideal_point))))';
    real lp = 0;
    for (s in 1:cols(joint)) {
      lp += log_sum_exp(joint[:, s]);
    }
    return lp;
  }

  // The votes and the roll calls' own priors, for some chunks. A batch's utilities are one matrix product, and the
  // ordered logit is a product of Bernoulli terms: with s the logistic function, no is 1 - s(u - lower), yes is
  // s(u - upper), and abstain is s(u - lower) * (1 - s(u - upper)) * (1 - exp(lower - upper)).
  // A chunk's matrix has a column of raw parameters for each roll call, and then a column for each ideal point.
  real chunks_lpdf(array[] matrix chunk, int first_chunk, int last_chunk, data int chunk_size,
                   matrix to_loading, matrix to_discrimination, vector cut_mean, vector cut_sd,
                   data array[] vector start, data array[] matrix unit,
                   data array[] int chunk_batches, data array[] int batch_period, data array[] int batch_roll_calls,
                   data array[] int batch_seats, data array[] int seat_column,
                   data array[,] int batch_votes, data array[] int cell, data array[] int column,
                   data vector abstentions) {
    int D = cols(to_loading);
    real lp = 0;
    for (c in first_chunk:last_chunk) {
      int chunk_offset = 0;
      for (b in chunk_batches[c]:(chunk_batches[c + 1] - 1)) {
        int row_offset = batch_roll_calls[b] - 1;
        int n = batch_roll_calls[b + 1] - batch_roll_calls[b];
        int seat_count = batch_seats[b + 1] - batch_seats[b];
        array[4] int bounds = batch_votes[b];
        // A column per roll call: its loadings, its upper cutpoint, and the log of the gap down to the lower one.
        matrix[rows(chunk[1]), n] roll_call;
        for (r in 1:n) {
          roll_call[:, r]
            = start[row_offset + r] + unit[row_offset + r] * chunk[c - first_chunk + 1, :, chunk_offset + r];
        }
        chunk_offset += n;
        lp -= 0.5 * dot_product(square(to_loading[batch_period[b]]), rows_dot_self(roll_call[1:D]));
        for (i in 1:size(cut_mean)) {
          lp += normal_lupdf(roll_call[D + i] | cut_mean[i], cut_sd[i]);
        }
        if (seat_count > 0) {
          vector[seat_count * n] over_upper
            = to_vector(chunk[c - first_chunk + 1, 1:(D + 1), segment(seat_column, batch_seats[b], seat_count)]'
                        * diag_pre_multiply(to_discrimination[batch_period[b]], roll_call[1:(D + 1)]));
          lp += bernoulli_logit_lupmf(1 | over_upper[cell[bounds[3]:(bounds[4] - 1)]]);
          if (size(cut_mean) == 1) {
            lp += bernoulli_logit_lupmf(0 | over_upper[cell[bounds[1]:(bounds[2] - 1)]]);
          } else {
            vector[n] gap = exp(roll_call[D + 2])';
            vector[bounds[3] - bounds[2]] abstained = over_upper[cell[bounds[2]:(bounds[3] - 1)]];
            lp += bernoulli_logit_lupmf(0 | over_upper[cell[bounds[1]:(bounds[2] - 1)]]
                                            + gap[column[bounds[1]:(bounds[2] - 1)]])
                  + bernoulli_logit_lupmf(1 | abstained + gap[column[bounds[2]:(bounds[3] - 1)]])
                  + bernoulli_logit_lupmf(0 | abstained)
                  + dot_product(segment(abstentions, row_offset + 1, n), log1m_exp(-gap));
          }
        }
      }
      // Chunks are of one size, so the last may have padding columns.
      lp += std_normal_lupdf(to_vector(chunk[c - first_chunk + 1, :, (chunk_offset + 1):chunk_size]));
    }
    return lp;
  }
}
data {
  int<lower=1> S;                                    // voters
  int<lower=S> N;                                    // ideal points, in order of period
  int<lower=1> R;                                    // roll calls, in order of period
  int<lower=1> P;                                    // periods
  int<lower=1> D;                                    // dimensions
  int<lower=1> K;                                    // regimes
  int<lower=1, upper=2> cuts;                        // cutpoints: one where nobody abstains

  // A step joins two consecutive points of one voter. Steps are in order of their ends.
  array[S] int<lower=1, upper=N> first_point;
  array[N - S] int<lower=1, upper=N> step_start;
  array[N - S] int<lower=1, upper=N> step_end;
  row_vector<lower=1>[N - S] step_duration;          // in periods

  // A chunk is one thread's piece of work. A batch is a run of its roll calls from one period, with a seat for each
  // voter who took part. Each of these lists says where every chunk's or batch's share starts, and where the last ends.
  int<lower=1> C;
  int<lower=1> chunk_size;
  int<lower=0> chunk_width;
  array[C, chunk_width] int<lower=1, upper=N> chunk_points;
  int<lower=1> B;
  array[C + 1] int<lower=1, upper=B + 1> chunk_batches;
  array[B] int<lower=1, upper=P> batch_period;
  array[B + 1] int<lower=1, upper=R + 1> batch_roll_calls;
  array[B + 1] int<lower=1> batch_seats;
  array[batch_seats[B + 1] - 1] int<lower=chunk_size + 1, upper=chunk_size + chunk_width> seat_column;
  array[B, 4] int<lower=1> batch_votes;              // where its noes, abstentions and yeses start, and where they end
  array[batch_votes[B, 4] - 1] int<lower=1> cell;    // each vote's index in its batch's seats x roll calls, by column

  vector<lower=0>[2] alpha_prior;                    // gamma shape and rate: how readily regimes are opened
  vector<lower=0>[2] tau_prior;                      // how evenly the first period's salience is spread
  vector<lower=0>[2] zeta_prior;                     // how closely a period's salience follows the one before
  vector<lower=0>[2] spread_prior;                   // of ideal points within a regime
  real<lower=0> step_df;                             // the degrees of freedom of a step
  vector<lower=0>[2] step_scale_prior;               // inverse Wishart: its degrees of freedom less D, and its scale
  real<lower=0> shape_floor;                         // added to the Dirichlet shapes, so that salience can leave zero
  int<lower=0, upper=1> learn_intensity;             // if not, it is one

  // The start, and units of about one posterior standard deviation.
  array[R] vector[D + cuts] roll_call_start;
  array[R] vector[choose(D + cuts + 1, 2)] roll_call_unit;
  array[N] vector[D] point_start;
  array[N] vector[choose(D + 1, 2)] point_unit;      // given the voter's next point
  vector<lower=0>[N - S] step_weight;                // a step's precision at the start, as a multiple of root' root
  matrix[D, D] step_root_start;                      // lower triangular: root' root is the steps' inverse scale matrix
  real<lower=0> step_root_unit;
  matrix[P, D] log_weight_start;
  matrix<lower=0>[P, D] log_weight_unit;
  matrix<lower=0, upper=1>[P, D] centring;           // 0: a roll call's parameters are loadings; 1: loadings x weight
  matrix[K, D] centre_start;
  matrix<lower=0>[K, D] centre_unit;
  vector[K] log_spread_start;
  vector<lower=0>[K] log_spread_unit;
  vector[K - 1] stick_start;
  vector<lower=0>[K - 1] stick_unit;
  vector[cuts] cut_mean_start;
  vector<lower=0>[cuts] cut_mean_unit;
  vector[cuts] log_cut_sd_start;
  vector<lower=0>[cuts] log_cut_sd_unit;
  vector[4] hyper_start;
  vector<lower=0>[4] hyper_unit;
}
transformed data {
  array[R] matrix[D + cuts, D + cuts] roll_call_factor = unpack_lower_triangular(roll_call_unit, D + cuts);
  array[N] matrix[D, D] point_factor = unpack_lower_triangular(point_unit, D);
  // How far a point follows the voter's next point. With point_factor, this is a banded Cholesky factor of each path.
  array[N - S] matrix[D, D] step_gain;
  for (m in 1:(N - S)) {
    step_gain[m] = step_weight[m] * tcrossprod(point_factor[step_start[m]]) * crossprod(step_root_start);
  }
  array[size(cell)] int column;
  vector[R] abstentions = zeros_vector(R);
  row_vector[P] roll_call_counts = zeros_row_vector(P);
  for (b in 1:B) {
    roll_call_counts[batch_period[b]] += batch_roll_calls[b + 1] - batch_roll_calls[b];
    for (v in batch_votes[b, 1]:(batch_votes[b, 4] - 1)) {
      column[v] = (cell[v] - 1) %/% (batch_seats[b + 1] - batch_seats[b]) + 1;
    }
    for (v in batch_votes[b, 2]:(batch_votes[b, 3] - 1)) {
      abstentions[batch_roll_calls[b] + column[v] - 1] += 1;
    }
  }
}
parameters {
  array[C] matrix[D + cuts, chunk_size] roll_call_raw;
  array[N] vector[D] point_raw;
  vector[N > S ? choose(D + 1, 2) : 0] step_root_raw;
  matrix[P, D] log_weight_raw;                      // weight = intensity x salience
  matrix[K, D] centre_raw;
  vector[K] log_spread_raw;
  vector[K - 1] stick_raw;                          // logits of the regimes' sticks
  vector[cuts] cut_mean_raw;                        // the upper cutpoints and log gaps are normal
  vector[cuts] log_cut_sd_raw;
  vector[4] hyper_raw;                              // the logs of alpha, tau, zeta and the typical intensity
}
model {
  matrix[P, D] log_weight = log_weight_start + log_weight_unit .* log_weight_raw;
  matrix[K, D] centre = centre_start + centre_unit .* centre_raw;
  vector[K] log_spread = log_spread_start + log_spread_unit .* log_spread_raw;
  vector[K - 1] stick = stick_start + stick_unit .* stick_raw;
  vector[cuts] cut_mean = cut_mean_start + cut_mean_unit .* cut_mean_raw;
  vector[cuts] log_cut_sd = log_cut_sd_start + log_cut_sd_unit .* log_cut_sd_raw;
  vector[4] hyper = hyper_start + hyper_unit .* hyper_raw;
  array[N] vector[D] deviation;
  for (n in 1:N) {
    deviation[n] = point_factor[n] * point_raw[n];
  }
  for (i in 1:(N - S)) {
    int m = N - S + 1 - i;
    deviation[step_start[m]] += step_gain[m] * deviation[step_end[m]];
  }
  // A column per ideal point. The rows below it are -1, and the first of those multiplies the upper cutpoint.
  matrix[D + cuts, N] point = rep_matrix(-1, D + cuts, N);
  for (n in 1:N) {
    point[1:D, n] = point_start[n] + deviation[n];
  }
  array[C] matrix[D + cuts, chunk_size + chunk_width] chunk;
  for (c in 1:C) {
    chunk[c] = append_col(roll_call_raw[c], point[:, chunk_points[c]]);
  }
  vector[P] log_intensity;
  for (p in 1:P) {
    log_intensity[p] = log_sum_exp(log_weight[p]);
  }
  matrix[P, D] log_salience = log_weight - rep_matrix(log_intensity, D);
  matrix[P, D] log_to_loading = -centring .* (log_weight - log_weight_start);

  hyper[1:1] ~ log_gamma(alpha_prior);
  hyper[2:2] ~ log_gamma(tau_prior);
  hyper[3:3] ~ log_gamma(zeta_prior);
  hyper[4] ~ normal(0, 3);
  log_intensity ~ normal(hyper[4], 0.5);
  log_salience ~ stick_breaking(hyper[2], hyper[3], shape_floor);

  target += (K - 1) * hyper[1] + sum(log_inv_logit(stick) + exp(hyper[1]) * log1m_inv_logit(stick));  // Beta(1, alpha)
  to_vector(centre) ~ std_normal();
  log_spread ~ log_gamma(spread_prior);
  point[1:D, first_point]' ~ regimes(stick, centre, log_spread);

  if (N > S) {
    matrix[D, D] root_change = rep_matrix(0, D, D);
    for (d in 1:D) {
      real log_diagonal = step_root_unit * step_root_raw[choose(d + 1, 2)];
      for (e in 1:(d - 1)) {
        root_change[d, e] = step_root_unit * step_root_raw[choose(d, 2) + e];
      }
      root_change[d, d] = exp(log_diagonal);
      // The determinants in the steps' density and in the Wishart density, and the Jacobian.
      target += (N - S + step_scale_prior[1] + d) * log_diagonal;
    }
    matrix[D, D] root = root_change * step_root_start;
    row_vector[N - S] squares = columns_dot_self(root * (point[1:D, step_end] - point[1:D, step_start]));
    target += -0.5 * step_scale_prior[2] * dot_self(to_vector(root));
    target += -0.5 * (step_df + D) * sum(log1p(squares ./ (step_df * step_duration)));
  }

  cut_mean ~ normal(0, 5);
  log_cut_sd ~ log_gamma([2, 1]');
  target += sum(roll_call_counts * log_to_loading);  // the Jacobian of the centring
  target += -0.5 * log(2 * pi()) * (R + N) * D;      // ADVI stops on relative changes, so this large constant counts
  // The static variant adds in one order on any number of threads.
  target += reduce_sum_static(
    chunks_lupdf, chunk, 1, chunk_size, exp(log_to_loading),
    append_col(exp(log_to_loading + (learn_intensity ? log_weight : log_salience)), ones_vector(P)),
    cut_mean, exp(log_cut_sd), roll_call_start, roll_call_factor,
    chunk_batches, batch_period, batch_roll_calls, batch_seats, seat_column, batch_votes, cell, column, abstentions);
}
