package fields

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Plain turns a typed value into maps and lists. Numbers keep their digits.
func Plain(typed any) any {
	data, err := json.Marshal(typed)
	var value any
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		err = decoder.Decode(&value)
	}
	if err != nil {
		panic(fmt.Sprintf("a value of an API type is not plain data: %v", err))
	}
	return value
}
