package source

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

var errBadDelta = errors.New("it sent a malformed delta")

var errWrongSize = errors.New("it sent an object of another size than it announced")

// writeExactly has fill write size bytes to w, and fails on any other number.
func writeExactly(w io.Writer, size int64, fill func(io.Writer) error) error {
	exact := &exactWriter{w, size}
	if err := fill(exact); err != nil {
		return err
	}
	if exact.left != 0 {
		return errWrongSize
	}
	return nil
}

type exactWriter struct {
	to   io.Writer
	left int64
}

func (w *exactWriter) Write(p []byte) (int, error) {
	if w.left -= int64(len(p)); w.left < 0 {
		return 0, errWrongSize
	}
	return w.to.Write(p)
}

// deltaSize reads the start of a delta, and returns the size of what it describes.
func deltaSize(delta io.ByteReader, baseSize int64) (int64, error) {
	from, errFrom := binary.ReadUvarint(delta)
	to, errTo := binary.ReadUvarint(delta)
	if errFrom != nil || errTo != nil || from != uint64(baseSize) || to > 1<<48 {
		return 0, errBadDelta
	}
	return int64(to), nil
}

// applyDelta follows a delta's instructions, each of which inserts its own bytes or copies a span of the base.
func applyDelta(w io.Writer, base io.ReaderAt, delta *bufio.Reader, buffer []byte) error {
	for {
		op, err := delta.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		from, size := io.Reader(delta), int64(op)
		if op&0x80 != 0 {
			var offset int64
			if offset, size, err = readSpan(op, delta); err != nil {
				return err
			}
			from = io.NewSectionReader(base, offset, size)
		}
		n, err := io.CopyBuffer(w, io.LimitReader(from, size), buffer)
		if err != nil {
			return err
		}
		if n != size || op == 0 {
			return errBadDelta
		}
	}
}

// readSpan reads four bytes of offset and three of size, each present only if its bit in op is set.
func readSpan(op byte, delta io.ByteReader) (offset, size int64, err error) {
	var packed int64
	for i := range 7 {
		if op&(1<<i) == 0 {
			continue
		}
		b, err := delta.ReadByte()
		if err != nil {
			return 0, 0, errBadDelta
		}
		packed |= int64(b) << (8 * i)
	}
	if size = packed >> 32; size == 0 {
		size = 0x10000
	}
	return packed & (1<<32 - 1), size, nil
}
