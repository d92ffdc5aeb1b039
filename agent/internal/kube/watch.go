package kube

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// pageSize bounds the memory that reading takes.
	pageSize = 100
	// minWatchTime is half the longest. Watches that began together end apart.
	minWatchTime = 5 * time.Minute

	minRetry = time.Second
	maxRetry = 30 * time.Second
)

var (
	// ErrDenied is in the error of a call that the API server does not allow.
	ErrDenied = errors.New("the namespace does not exist, or the agent may not list and watch")
	// errExpired means that the API server no longer has the changes since a version.
	errExpired = errors.New("the watch is too far behind")
)

// Object is the part of a Kubernetes object that is read. S is the part that is kept.
type Object[S any] interface {
	Identity() (uid, resourceVersion string)
	// Summary is nil for an object that is of no interest.
	Summary() *S
}

// Watch follows the objects of one kind in one namespace. Its functions are
// called one at a time, and only Hurry may be nil.
type Watch[O Object[S], S any] struct {
	API *API
	// Path is the collection's, and Kind names it in errors, such as Pods.
	Path, Kind string
	// Selector goes with every call, and ListSelector with lists alone.
	Selector, ListSelector url.Values

	// Listed gets all the objects, by UID.
	Listed func(map[string]*S)
	// Opened is called when changes begin to arrive.
	Opened func()
	// Changed gets nil for an object that is gone or of no interest.
	Changed func(uid string, summary *S)
	// Failed is called when changes stop arriving. Another try follows.
	Failed func(error)
	// Hurry is asked each second whether that try should come at once.
	Hurry func() bool
}

// Run returns when ctx ends.
func (w *Watch[O, S]) Run(ctx context.Context) {
	for backoff := minRetry; ; backoff = min(2*backoff, maxRetry) {
		started := time.Now()
		if err := w.listAndWatch(ctx); !errors.Is(err, errExpired) && ctx.Err() == nil {
			w.Failed(err)
		}
		if time.Since(started) > maxRetry {
			backoff = minRetry
		}
		for waited := minRetry; Sleep(ctx, minRetry); waited += minRetry {
			if waited >= backoff || w.Hurry != nil && w.Hurry() {
				break
			}
		}
		if w.API.retries.Wait(ctx) != nil {
			return
		}
	}
}

// listAndWatch returns only with an error.
func (w *Watch[O, S]) listAndWatch(ctx context.Context) error {
	summaries, version, err := w.list(ctx)
	if err != nil {
		return err
	}
	w.Listed(summaries)
	for {
		started := time.Now()
		version, err = w.watch(ctx, version)
		if err != nil {
			return err
		}
		if !Sleep(ctx, minRetry-time.Since(started)) {
			return ctx.Err()
		}
	}
}

func (w *Watch[O, S]) get(ctx context.Context, query url.Values) (io.ReadCloser, error) {
	maps.Copy(query, w.Selector)
	response, err := w.API.client.Call(ctx, http.MethodGet, w.Path+"?"+query.Encode(), nil)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // Without the URL, which differs from call to call.
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, w.statusError(response.StatusCode)
	}
	return response.Body, nil
}

func (w *Watch[O, S]) statusError(code int) error {
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w its %s (%s)", ErrDenied, w.Kind, http.StatusText(code))
	case http.StatusGone:
		return errExpired
	}
	return fmt.Errorf("the API server answers %d %s", code, http.StatusText(code))
}

// list also returns the version to watch from.
func (w *Watch[O, S]) list(ctx context.Context) (summaries map[string]*S, version string, err error) {
	summaries = map[string]*S{}
	for next := ""; ; {
		page, err := w.page(ctx, next)
		if err != nil {
			return nil, "", err
		}
		for _, object := range page.Items {
			if summary := object.Summary(); summary != nil {
				uid, _ := object.Identity()
				summaries[uid] = summary
			}
		}
		next = page.Metadata.Continue
		if next == "" {
			return summaries, page.Metadata.ResourceVersion, nil
		}
	}
}

type page[O any] struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		Continue        string `json:"continue"`
	} `json:"metadata"`
	Items []O `json:"items"`
}

func (w *Watch[O, S]) page(ctx context.Context, next string) (*page[O], error) {
	select {
	case w.API.lists <- struct{}{}:
		defer func() { <-w.API.lists }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	query := url.Values{"limit": {strconv.Itoa(pageSize)}, "continue": {next}}
	maps.Copy(query, w.ListSelector)
	body, err := w.get(ctx, query)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	// Unlike the standard decoder, this one does not hold the whole page, which a tenant can make huge.
	var read page[O]
	if err := json.UnmarshalRead(body, &read); err != nil {
		return nil, fmt.Errorf("reading the list of %s: %w", w.Kind, err)
	}
	return &read, nil
}

// watch reports each change after version. When the API server ends the watch, it
// returns the version to go on from.
func (w *Watch[O, S]) watch(ctx context.Context, version string) (string, error) {
	duration := minWatchTime + rand.N(minWatchTime)
	ctx, cancel := context.WithTimeout(ctx, duration+callTimeout)
	defer cancel()
	body, err := w.get(ctx, url.Values{
		"watch": {"true"}, "resourceVersion": {version}, "allowWatchBookmarks": {"true"},
		"timeoutSeconds": {strconv.Itoa(int(duration.Seconds()))},
	})
	if err != nil {
		return "", err
	}
	defer body.Close()
	w.Opened()
	// An event is a line. A decoder would keep a buffer as large as the largest object.
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return version, nil
		} else if err != nil {
			return "", err
		}
		kind, object, err := w.decodeEvent(line)
		if err != nil {
			return "", err
		}
		var uid string
		uid, version = object.Identity()
		switch kind {
		case "ADDED", "MODIFIED":
			w.Changed(uid, object.Summary())
		case "DELETED":
			w.Changed(uid, nil)
		}
	}
}

func (w *Watch[O, S]) decodeEvent(line []byte) (kind string, object O, err error) {
	var event struct {
		Type   string         `json:"type"`
		Object jsontext.Value `json:"object"`
	}
	if err := json.Unmarshal(line, &event); err != nil {
		return "", object, fmt.Errorf("reading a change of the %s: %w", w.Kind, err)
	}
	if event.Type == "ERROR" {
		var status struct {
			Code int `json:"code"`
		}
		_ = json.Unmarshal(event.Object, &status) // It is an error with or without its code.
		return "", object, w.statusError(status.Code)
	}
	err = json.Unmarshal(event.Object, &object)
	return event.Type, object, err
}

// Sleep is false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
