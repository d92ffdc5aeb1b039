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
func (s Samples) Median() float64 { return s.quantile(0.5) }

func (s Samples) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	whole, part := math.Modf(q * float64(len(s)-1))
	below := sorted[int(whole)]
	above := sorted[min(int(whole)+1, len(s)-1)]
	return below + part*(above-below)
}

// columns gives the median and the quartiles, times scale, as two cells of a table.
func (s Samples) columns(scale float64) string {
	decimals := 2
	if median := s.Median() * scale; median >= 100 {
		decimals = 0
	} else if median >= 10 {
		decimals = 1
	}
	at := func(q float64) string { return fmt.Sprintf("%.*f", decimals, s.quantile(q)*scale) }
	return at(0.5) + "\t" + at(0.25) + " to " + at(0.75)
}
