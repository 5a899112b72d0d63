//go:build !linux

package soak

import "errors"

func forbidFileWrites(int, bool) error { return errors.New("the soak needs Linux") }
