// Package chart renders deploy/chart with the program helm, so that a suite can run under the very
// objects that a user installs. Its own tests hold the chart and the kustomization to their promises.
package chart
