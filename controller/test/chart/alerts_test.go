//go:build e2e

package chart_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/test/monitoring"
)

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	monitoring.CheckAlerts(t, "testdata/alerts_test.yaml")
}
