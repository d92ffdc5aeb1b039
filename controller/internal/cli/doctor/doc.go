// Package doctor says why the objects of a cluster are not ready, and what to do about it.
//
// It only reads, and it reads no Secret. What the controller has observed comes from the statuses. To
// those it adds what no status can say: that the controller is not running, that an object's trouble
// is its Tailnet's, and what is wrong with a backend's Service. It shows as much as its user may read.
package doctor
