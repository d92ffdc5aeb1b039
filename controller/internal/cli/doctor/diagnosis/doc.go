// Package diagnosis turns what doctor has read of a cluster into findings, and those into text. It is pure.
//
// What the controller has observed comes from the statuses. To those it adds what no status can say: that the
// controller is not running, that an object's problem is caused by its Tailnet, and what is wrong with a
// backend's Service.
package diagnosis
