//go:build e2e

package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
)

func TestMain(m *testing.M) {
	os.Exit(cluster.Main(m))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fetch gets a URL that leads to a backend, and returns the request as the backend saw it.
func fetch(ctx context.Context, client *http.Client, url string) (seen echo.Record, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return seen, err
	}
	response, err := client.Do(request)
	if err != nil {
		return seen, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return seen, fmt.Errorf("%s: %s", url, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&seen)
	return seen, err
}
