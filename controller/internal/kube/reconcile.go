package kube

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Workers returns the options of a controller. A failing reconciliation is retried at
// least every 10 s, so that recovery does not wait on a long backoff.
func Workers(n int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: n,
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](
			100*time.Millisecond, 10*time.Second),
	}
}

// ErrStale means that a live read showed the cache to be behind.
var ErrStale = errors.New("the cache is out of date")

// Raced reports whether a step failed only because its read was out of date.
func Raced(err error) bool {
	return errors.Is(err, ErrStale) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// Finish ends a reconciliation. A lost race is no error: it is run again shortly.
func Finish(again time.Duration, err error) (reconcile.Result, error) {
	switch {
	case Raced(err):
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}
