/* A surrogate of blend, made by surrogatelib. It is meant only for these ranges:
 *   a from -1 to 1
 *   b from -1 to 1
 */

/* 1 / (1 + exp(-z)): a ratio of polynomials gives exp(z / 16), and that is squared four times. */
static double blend_sigmoid(double z) {
    double t = (z < -30 ? -30 : z > 30 ? 30 : z) / 16;
    double even = 1 + t * t * (3.0 / 28 + t * t / 1680), odd = t * (0.5 + t * t / 84);
    double e = (even - odd) / (even + odd);
    e *= e, e *= e, e *= e, e *= e;
    return 1 / (1 + e);
}

double blend_surrogate(double a, double b) {
    double sl_x0 = (a - 0.0) / 1.0;
    double sl_x1 = (b - 0.0) / 1.0;
    double sl_a0 = blend_sigmoid(-0.8319566249847412
        + 0.1929430216550827 * sl_x0
        + -1.328973650932312 * sl_x1);
    double sl_a1 = blend_sigmoid(-2.650000810623169
        + 0.17780935764312744 * sl_x0
        + 2.3754777908325195 * sl_x1);
    double sl_a2 = blend_sigmoid(2.6900081634521484
        + -0.17801666259765625 * sl_x0
        + 2.4211294651031494 * sl_x1);
    double sl_a3 = blend_sigmoid(-0.7925381660461426
        + 0.1946178823709488 * sl_x0
        + 1.3017653226852417 * sl_x1);
    double sl_b0 = blend_sigmoid(0.5638418793678284
        + 0.949501097202301 * sl_a0
        + 1.9358770847320557 * sl_a1
        + -1.8399286270141602 * sl_a2
        + 0.9558554887771606 * sl_a3);
    double sl_b1 = blend_sigmoid(0.3516176640987396
        + 2.348508596420288 * sl_a0
        + 1.5266807079315186 * sl_a1
        + -1.4462543725967407 * sl_a2
        + 2.333299398422241 * sl_a3);
    double sl_b2 = blend_sigmoid(-0.401249498128891
        + -1.3616664409637451 * sl_a0
        + -4.9964447021484375 * sl_a1
        + 4.5273542404174805 * sl_a2
        + -0.9447246789932251 * sl_a3);
    double sl_b3 = blend_sigmoid(-0.08565392345190048
        + -3.8682539463043213 * sl_a0
        + -1.6999343633651733 * sl_a1
        + 1.6748071908950806 * sl_a2
        + -3.815011978149414 * sl_a3);
    return 0.6756267596653671
        + 1.3318564850133068 * sl_b0
        + 1.447551214483143 * sl_b1
        + -1.748664318989727 * sl_b2
        + -1.7047740812477943 * sl_b3;
}
