package worker

import (
	"crypto/sha256"
	"crypto/sha3"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"golang.org/x/crypto/bcrypt"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

const (
	lowercase = "abcdefghijklmnopqrstuvwxyz"
	// longestShape is the most that a regular expression can count to.
	longestShape = 1000
	bcryptLength = 60
	// longestChecksumInput is far more than a Secret's template gives, and keeps a chart's dashboards out of the trace.
	longestChecksumInput = 256 << 10
)

var sprigFuncs = sync.OnceValue(sprig.TxtFuncMap)

// original returns Helm's own version of a function.
func original[F any](name string) F {
	f, _ := sprigFuncs()[name].(F)
	return f
}

// chartFuncs stands in for the template functions whose result can differ between two renders of the same files.
type chartFuncs struct {
	Script
	// spare makes Flat stand-ins differ from call to call, for charts that need them to.
	spare bool
	trace Trace
	// lostCA is a kept CA that has to sign a certificate, and whose key is not known.
	lostCA *int
}

func (f *chartFuncs) funcMap() template.FuncMap {
	funcs := template.FuncMap{
		"randAlphaNum": f.randText("randAlphaNum", "[A-Za-z0-9]", lowercase),
		"randAlpha":    f.randText("randAlpha", "[A-Za-z]", lowercase),
		"randAscii":    f.randText("randAscii", "[ -~]", lowercase),
		"randNumeric":  f.randText("randNumeric", "[0-9]", "123456789"),
		"randBytes":    f.randBytes, "randInt": f.randInt, "uuidv4": f.uuid, "shuffle": f.shuffle,
		"bcrypt": f.bcrypt, "htpasswd": f.htpasswd, "encryptAES": f.encryptAES, "decryptAES": f.decryptAES,
		"now": f.now, "ago": f.ago, "lookup": f.lookup,
		// Helm's own give the entries of a map in any order.
		"keys": sortedKeys, "values": sortedValues,
	}
	for _, name := range []string{"sha1sum", "sha256sum", "sha512sum", "adler32sum"} {
		funcs[name] = f.checksum(original[func(string) string](name))
	}
	maps.Copy(funcs, f.certificateFuncs())
	return funcs
}

// generator is one call of a function whose result is random.
type generator struct {
	name, args, shape string
	// standIn makes values of the right length from a stream of bytes.
	standIn func(stream *sha3.SHAKE) []string
	real    func() ([]string, error)
	// fits, if set, says whether an earlier result may be used again.
	fits func(known Known) bool
}

func (f *chartFuncs) draw(g generator) ([]string, error) {
	index := len(f.trace.Draws)
	draw := Draw{Func: g.name, Args: g.args, Shape: g.shape}
	known := f.Known[index]
	var err error
	switch {
	case known.Func == g.name && known.Values[0] != "" && (f.Mode != Real || g.fits == nil || g.fits(known)):
		draw.Values, draw.Kept = known.Values, true
	case f.Mode == Real:
		draw.Values, err = g.real()
	default:
		draw.Values = f.standIn(g, index)
	}
	f.trace.Draws = append(f.trace.Draws, draw)
	return draw.Values, err
}

func (f *chartFuncs) standIn(g generator, index int) []string {
	seeded := func(seed string) []string {
		stream := sha3.NewSHAKE128()
		_, _ = fmt.Fprintf(stream, "%s %s %q", seed, g.name, g.args)
		return g.standIn(stream)
	}
	values := seeded("")
	if f.spare {
		values = seeded(fmt.Sprint("spare ", index))
	}
	if f.Mode == Flat {
		return values
	}
	// A short value may come out the same by chance, and would pass for fixed text.
	flat := values[0]
	for try := 0; try < 32 && values[0] == flat; try++ {
		values = seeded(fmt.Sprint(index, " ", try))
	}
	return values
}

func letters(stream *sha3.SHAKE, alphabet string, length int) string {
	text := make([]byte, max(length, 0))
	_, _ = stream.Read(text)
	for i, b := range text {
		text[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(text)
}

// text draws one value whose stand-in is a word.
func (f *chartFuncs) text(g generator, alphabet string, length int, generate func() string) string {
	g.standIn = func(stream *sha3.SHAKE) []string { return []string{letters(stream, alphabet, length)} }
	g.real = func() ([]string, error) { return []string{generate()}, nil }
	values, _ := f.draw(g) // Nothing here fails.
	return values[0]
}

func repeated(class string, count int) string {
	if count < 1 || count > longestShape {
		return class + "+"
	}
	return fmt.Sprintf("%s{%d}", class, count)
}

func (f *chartFuncs) randText(name, class, alphabet string) func(int) string {
	return func(count int) string {
		g := generator{name: name, args: strconv.Itoa(count), shape: repeated(class, count)}
		return f.text(g, alphabet, count, func() string { return original[func(int) string](name)(count) })
	}
}

func (f *chartFuncs) randBytes(count int) (string, error) {
	if count < 0 {
		return "", errors.New("the count is negative")
	}
	values, err := f.draw(generator{
		name: "randBytes", args: strconv.Itoa(count), shape: repeated("[A-Za-z0-9+/=]", base64.StdEncoding.EncodedLen(count)),
		standIn: func(stream *sha3.SHAKE) []string {
			return []string{base64.StdEncoding.EncodeToString([]byte(letters(stream, lowercase, count)))}
		},
		real: func() ([]string, error) {
			text, err := original[func(int) (string, error)]("randBytes")(count)
			return []string{text}, err
		},
	})
	return values[0], err
}

func (f *chartFuncs) randInt(low, high int) (int, error) {
	if high-low <= 0 {
		return 0, errors.New("the range is empty")
	}
	values, _ := f.draw(generator{
		name: "randInt", args: fmt.Sprint(low, high), shape: "-?[0-9]+",
		standIn: func(stream *sha3.SHAKE) []string {
			var number [4]byte
			_, _ = stream.Read(number[:])
			return []string{strconv.Itoa(low + int(binary.BigEndian.Uint32(number[:]))%(high-low))}
		},
		real: func() ([]string, error) {
			return []string{strconv.Itoa(original[func(int, int) int]("randInt")(low, high))}, nil
		},
		fits: func(known Known) bool {
			number, err := strconv.Atoi(known.Values[0])
			return err == nil && number >= low && number < high
		},
	})
	return strconv.Atoi(values[0])
}

func (f *chartFuncs) uuid() string {
	values, _ := f.draw(generator{
		name: "uuidv4", shape: "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
		standIn: func(stream *sha3.SHAKE) []string {
			hex := letters(stream, "abcdef", 32)
			return []string{strings.Join([]string{hex[:8], hex[8:12], hex[12:16], hex[16:20], hex[20:]}, "-")}
		},
		real: func() ([]string, error) { return []string{original[func() string]("uuidv4")()}, nil },
	})
	return values[0]
}

func (f *chartFuncs) shuffle(text string) string {
	g := generator{name: "shuffle", args: text, shape: repeated("[ -~]", len(text))}
	return f.text(g, lowercase, len(text), func() string { return original[func(string) string]("shuffle")(text) })
}

func (f *chartFuncs) bcrypt(password string) string {
	g := generator{name: "bcrypt", args: password, shape: `\$2[abxy]\$\d\d\$[./A-Za-z0-9]{53}`, fits: func(known Known) bool {
		// What is no hash has been escaped by the template, and says nothing of the password.
		return !known.Check || !errors.Is(bcrypt.CompareHashAndPassword([]byte(known.Values[0]), []byte(password)), bcrypt.ErrMismatchedHashAndPassword)
	}}
	return f.text(g, lowercase, bcryptLength, func() string { return original[func(string) string]("bcrypt")(password) })
}

func (f *chartFuncs) htpasswd(username, password string) string {
	if strings.Contains(username, ":") {
		return original[func(string, string) string]("htpasswd")(username, password)
	}
	return username + ":" + f.bcrypt(password)
}

func (f *chartFuncs) encryptAES(password, plain string) (string, error) {
	if plain == "" {
		return "", nil
	}
	values, err := f.draw(generator{
		name: "encryptAES", args: password + "\x00" + plain, shape: "[A-Za-z0-9+/]{43,}={0,2}",
		standIn: func(stream *sha3.SHAKE) []string { return []string{letters(stream, lowercase, sha256.BlockSize)} },
		real: func() ([]string, error) {
			text, err := original[func(string, string) (string, error)]("encryptAES")(password, plain)
			return []string{text}, err
		},
		fits: func(known Known) bool { return !known.Check || decryptsTo(password, known.Values[0], plain) },
	})
	return values[0], err
}

func decryptsTo(password, encrypted, plain string) bool {
	defer func() { _ = recover() }() // With another password, Helm's function trips over the padding.
	text, err := original[func(string, string) (string, error)]("decryptAES")(password, encrypted)
	return err == nil && text == plain
}

func (f *chartFuncs) decryptAES(password, encrypted string) (string, error) {
	for _, draw := range f.trace.Draws {
		if plain, ok := strings.CutPrefix(draw.Args, password+"\x00"); ok && draw.Func == "encryptAES" && draw.Values[0] == encrypted {
			return plain, nil
		}
	}
	return original[func(string, string) (string, error)]("decryptAES")(password, encrypted)
}

// now has stand-ins that differ in every part of a date, so that any format shows it.
func (f *chartFuncs) now() time.Time {
	now := time.Now()
	switch f.Mode {
	case Flat:
		now = time.Date(2012, time.October, 13, 11, 15, 16, 123456789, time.Local)
	case Distinct:
		now = time.Date(2123+len(f.trace.Draws)%64*2, time.November, 24, 22, 38, 49, 987654321, time.Local)
	case Real:
	}
	const printed = `[-0-9]+ [:.0-9]+ [-+]\d{4} [-+\w]+(?: m=[-+][.0-9]+)?`
	f.trace.Draws = append(f.trace.Draws, Draw{Func: "now", Values: []string{now.String()}, Shape: printed, Unrepeatable: true})
	return now
}

func (f *chartFuncs) ago(date any) string {
	return f.text(generator{name: "ago", shape: "[0-9hms]+"}, lowercase, 8, func() string { return original[func(any) string]("ago")(date) })
}

func (f *chartFuncs) checksum(hash func(string) string) func(string) string {
	return func(input string) string {
		sum := hash(input)
		if f.Mode != Real && f.Known == nil && len(f.trace.Draws) > 0 && len(input) <= longestChecksumInput {
			f.trace.Checksums = append(f.trace.Checksums, Checksum{input, sum})
		}
		return sum
	}
}

func (f *chartFuncs) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	asked := Lookup{apiVersion, kind, namespace, name}
	if !slices.Contains(f.trace.Lookups, asked) {
		f.trace.Lookups = append(f.trace.Lookups, asked)
	}
	found := map[string]any{}
	if f.Found[asked] == nil {
		return found, nil
	}
	return found, kjson.Unmarshal(f.Found[asked], &found)
}

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}
