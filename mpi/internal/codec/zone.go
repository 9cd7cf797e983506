package codec

import (
	"reflect"
	"strings"
	"sync"
	"time"
)

// A time.Time encodes its offset from UTC and not its location, without which it prints
// differently and knows nothing of daylight saving time.

// zoneRepair has the offset in n. Its data is the zone's abbreviation, and unless the zone is fixed,
// a NUL and the location's name.
func zoneRepair(t time.Time) (_ repair, needed bool) {
	location := t.Location()
	if location == time.UTC || location == time.Local {
		return repair{}, false
	}
	names, offset := t.Zone()
	if start, end := t.ZoneBounds(); !start.IsZero() || !end.IsZero() || names != location.String() {
		names += "\x00" + location.String()
	}
	return repair{action: setZone, n: offset, data: []byte(names)}, true
}

// mendZone falls back on a fixed zone if this host does not know the location, or has other rules for it.
func (r *repair) mendZone(v reflect.Value) {
	t := v.Addr().Interface().(*time.Time)
	abbreviation, name, named := strings.Cut(string(r.data), "\x00")
	if named {
		there := t.In(loadLocation(name))
		if zone, offset := there.Zone(); zone == abbreviation && offset == r.n {
			*t = there
			return
		}
	}
	*t = t.In(time.FixedZone(abbreviation, r.n))
}

var locations sync.Map // from a name to its *time.Location, which takes a file to load

// loadLocation returns UTC for a name that this host does not know.
func loadLocation(name string) *time.Location {
	if location, known := locations.Load(name); known {
		return location.(*time.Location)
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		location = time.UTC
	}
	locations.Store(name, location)
	return location
}
