package generators

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// unmarshal keeps numbers as json.Number, so that an ID loses no digit.
func unmarshal(data []byte, into any) error {
	if !json.Valid(data) {
		return json.Unmarshal(data, new(json.RawMessage))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// printable returns a value that prints as the number's digits. Where a float64 does, it is one, as in Argo CD.
func printable(number json.Number) any {
	float, err := number.Float64()
	if err == nil && !strings.Contains(fmt.Sprint(float), "e") {
		return float
	}
	if whole, err := number.Int64(); err == nil {
		return whole
	}
	if err != nil || !strings.ContainsAny(number.String(), "eE") {
		return number
	}
	if float == math.Trunc(float) && math.Abs(float) < math.MaxInt64 {
		return int64(float)
	}
	return json.Number(strconv.FormatFloat(float, 'f', -1, 64))
}

// printf also takes %.0f for a long number, which is how templates written for Argo CD get its digits.
func printf(format string, args ...any) string {
	for i, arg := range args {
		if whole, ok := arg.(int64); ok {
			args[i] = longNumber(whole)
		}
	}
	return fmt.Sprintf(format, args...)
}

type longNumber int64

func (n longNumber) Format(out fmt.State, verb rune) {
	var value any = int64(n)
	if strings.ContainsRune("feg", verb) {
		value = float64(n)
	}
	_, _ = fmt.Fprintf(out, fmt.FormatString(out, verb), value) // It writes to a buffer.
}
