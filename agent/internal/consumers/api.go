package consumers

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
)

const (
	// pageSize and maxLists bound the memory that reading takes.
	pageSize = 100
	maxLists = 4
	// retriesPerSecond is for all namespaces together.
	retriesPerSecond = 20

	callTimeout = 30 * time.Second
	// minWatchTime is half the longest. Watches that began together end apart.
	minWatchTime = 5 * time.Minute
	// pingTime is the silence after which the connection is tested, and the time that the test has.
	pingTime = 15 * time.Second
)

var (
	errDenied = errors.New("the namespace does not exist, or the agent may not list and watch its Pods")
	// errExpired means that the API server no longer has the changes since a version.
	errExpired = errors.New("the watch is too far behind")
)

// podAPI lists and watches Pods.
type podAPI struct {
	client  *kube.Client
	lists   chan struct{}
	retries *rate.Limiter
}

func newPodAPI(account kube.Account) (*podAPI, error) {
	transport, err := account.Transport()
	if err != nil {
		return nil, err
	}
	// With HTTP/2 the watches share a connection, whose death a ping finds.
	transport.ForceAttemptHTTP2 = true
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingTime, PingTimeout: pingTime}
	transport.ResponseHeaderTimeout = callTimeout
	transport.TLSHandshakeTimeout = callTimeout
	// Compressing would cost the API server more than the local network saves.
	transport.DisableCompression = true
	return podAPIOver(kube.NewClient(account, transport)), nil
}

func podAPIOver(client *kube.Client) *podAPI {
	return &podAPI{client: client, lists: make(chan struct{}, maxLists), retries: rate.NewLimiter(retriesPerSecond, 1)}
}

func (a *podAPI) get(ctx context.Context, namespace string, query url.Values) (io.ReadCloser, error) {
	response, err := a.client.Call(ctx, http.MethodGet, "/api/v1/namespaces/"+namespace+"/pods?"+query.Encode(), nil)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // Without the URL, which differs from call to call.
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, statusError(response.StatusCode)
	}
	return response.Body, nil
}

func statusError(code int) error {
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w (%s)", errDenied, http.StatusText(code))
	case http.StatusGone:
		return errExpired
	}
	return fmt.Errorf("the API server answers %d %s", code, http.StatusText(code))
}

// list returns the Pods that can call, by UID, and the version to watch from.
func (a *podAPI) list(ctx context.Context, namespace string) (pods map[string]*pod, version string, err error) {
	pods = map[string]*pod{}
	for next := ""; ; {
		page, err := a.page(ctx, namespace, next)
		if err != nil {
			return nil, "", err
		}
		for _, object := range page.Items {
			if p := object.summary(); p != nil {
				pods[object.Metadata.UID] = p
			}
		}
		next = page.Metadata.Continue
		if next == "" {
			return pods, page.Metadata.ResourceVersion, nil
		}
	}
}

type podPage struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		Continue        string `json:"continue"`
	} `json:"metadata"`
	Items []podObject `json:"items"`
}

func (a *podAPI) page(ctx context.Context, namespace, next string) (*podPage, error) {
	select {
	case a.lists <- struct{}{}:
		defer func() { <-a.lists }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := a.get(ctx, namespace, url.Values{
		"limit": {strconv.Itoa(pageSize)}, "continue": {next},
		"fieldSelector": {"status.phase!=Succeeded,status.phase!=Failed"},
	})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	// Unlike the standard decoder, this one does not hold the whole page, which a tenant can make huge.
	var page podPage
	if err := json.UnmarshalRead(body, &page); err != nil {
		return nil, fmt.Errorf("reading the list of Pods: %w", err)
	}
	return &page, nil
}

// watch calls opened, and then changed for each change after version, with nil
// for a Pod that can no longer call. When the API server ends the watch, it
// returns the version to go on from.
func (a *podAPI) watch(
	ctx context.Context, namespace, version string, opened func(), changed func(uid string, p *pod),
) (string, error) {
	duration := minWatchTime + rand.N(minWatchTime)
	ctx, cancel := context.WithTimeout(ctx, duration+callTimeout)
	defer cancel()
	body, err := a.get(ctx, namespace, url.Values{
		"watch": {"true"}, "resourceVersion": {version}, "allowWatchBookmarks": {"true"},
		"timeoutSeconds": {strconv.Itoa(int(duration.Seconds()))},
	})
	if err != nil {
		return "", err
	}
	defer body.Close()
	opened()
	// An event is a line. A decoder would keep a buffer as large as the largest Pod.
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return version, nil
		} else if err != nil {
			return "", err
		}
		kind, object, err := decodeEvent(line)
		if err != nil {
			return "", err
		}
		version = object.Metadata.ResourceVersion
		switch kind {
		case "ADDED", "MODIFIED":
			changed(object.Metadata.UID, object.summary())
		case "DELETED":
			changed(object.Metadata.UID, nil)
		}
	}
}

func decodeEvent(line []byte) (kind string, object podObject, err error) {
	var event struct {
		Type   string         `json:"type"`
		Object jsontext.Value `json:"object"`
	}
	if err := json.Unmarshal(line, &event); err != nil {
		return "", object, fmt.Errorf("reading a change of a Pod: %w", err)
	}
	if event.Type == "ERROR" {
		var status struct {
			Code int `json:"code"`
		}
		_ = json.Unmarshal(event.Object, &status) // It is an error with or without its code.
		return "", object, statusError(status.Code)
	}
	err = json.Unmarshal(event.Object, &object)
	return event.Type, object, err
}
