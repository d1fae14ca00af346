package history

import (
	"fmt"
	"strings"
)

// No container needs less memory than this at its peak, and one that uses more whole cores
// than this never uses exactly whole ones.
const (
	leastPeakBytes = 256 << 10
	mostWholeCores = 128
)

// bareNumbers finds a column whose numbers are not in the unit of its name. kubectl top
// prints 250m and 512Mi under CPU(cores) and MEMORY(bytes), and scripts cut the units off.
// One cell cannot show that, since a container that is starting uses next to nothing.
type bareNumbers struct {
	// cpu and memory are the rows with the largest number that has no unit of its own.
	cpu, memory point
	fractions   bool // of a core
}

func (b *bareNumbers) note(h *header, row []string, p point) {
	bare := func(cell string) bool { return cell != "" && '0' <= cell[len(cell)-1] && cell[len(cell)-1] <= '9' }
	if cell := h.cell(row, cpuColumn); !b.fractions && h.cpuUnit == "cores" && bare(cell) {
		b.fractions = p.cpu%1000 != 0 || strings.ContainsAny(cell, ".,")
		if p.cpu > b.cpu.cpu {
			b.cpu = p
		}
	}
	if p.memory > b.memory.memory && h.memoryUnit == "bytes" && bare(h.cell(row, memoryColumn)) {
		b.memory = p
	}
}

func (b *bareNumbers) check(h *header) error {
	if most := b.memory.memory; most > 0 && most < leastPeakBytes {
		return fmt.Errorf("line %d: the most under %s is %d, too few bytes for a container; if the unit was cut off, as from %[3]dMi, "+
			"name the columns with their units, as in cpu_millicores and memory_mib", b.memory.line, h.title(memoryColumn), most)
	}
	if most := b.cpu.cpu / 1000; !b.fractions && most > mostWholeCores {
		return fmt.Errorf("line %d: %s has only whole numbers, up to %d; if they are millicores, name the column cpu_millicores, "+
			"and if they are cores, write %[3]d.0", b.cpu.line, h.title(cpuColumn), most)
	}
	return nil
}
