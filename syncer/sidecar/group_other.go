//go:build !unix

package sidecar

import "os/exec"

func killAsGroup(*exec.Cmd) {}
