//go:build linux

package harness

import (
	"fmt"
	"math"
	"slices"
)

// Samples are measurements of one thing, in the order of their rounds.
type Samples []float64

// Over divides each sample by the one of the same round in base.
func (s Samples) Over(base Samples) Samples {
	ratios := make(Samples, min(len(s), len(base)))
	for i := range ratios {
		ratios[i] = s[i] / base[i]
	}
	return ratios
}

// Median needs at least one sample.
func (s Samples) Median() float64 { return s.Quantile(0.5) }

// Quantile takes q from 0 to 1.
func (s Samples) Quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	whole, part := math.Modf(q * float64(len(s)-1))
	below := sorted[int(whole)]
	above := sorted[min(int(whole)+1, len(s)-1)]
	return below + part*(above-below)
}

// columns gives the median and the quartiles, times scale, as two cells of a table.
func (s Samples) columns(scale float64) string {
	return s.format(0.5, scale) + "\t" + s.format(0.25, scale) + " to " + s.format(0.75, scale)
}

// format gives a quantile, times scale, with as many decimals as suit the median.
func (s Samples) format(q, scale float64) string {
	decimals := 2
	if median := s.Median() * scale; median >= 100 {
		decimals = 0
	} else if median >= 10 {
		decimals = 1
	}
	return fmt.Sprintf("%.*f", decimals, s.Quantile(q)*scale)
}
