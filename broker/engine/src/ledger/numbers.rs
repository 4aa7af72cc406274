//! A small number for each message of a backlog, at the cost of a few bits.

use weir_store::Sequences;

/// Each binary digit is a set of sequences, and every number starts as zero.
#[derive(Clone, Debug, Default)]
pub(crate) struct Numbers {
    digits: Vec<Sequences>,
}

impl PartialEq for Numbers {
    fn eq(&self, other: &Self) -> bool {
        self.digits_in_use().eq(other.digits_in_use())
    }
}

impl Numbers {
    fn digits_in_use(&self) -> impl Iterator<Item = (usize, &Sequences)> {
        self.digits.iter().enumerate().filter(|(_, digit)| !digit.is_empty())
    }

    pub(crate) fn get(&self, sequence: u64) -> usize {
        self.digits.iter().enumerate().map(|(place, digit)| usize::from(digit.contains(sequence)) << place).sum()
    }

    /// Changes the message's number, which has to be `old`.
    pub(crate) fn replace(&mut self, sequence: u64, old: usize, new: usize) {
        let places = (usize::BITS - new.leading_zeros()) as usize;
        if places > self.digits.len() {
            self.digits.resize_with(places, Sequences::default);
        }
        let mut changed = old ^ new;
        while changed != 0 {
            let place = changed.trailing_zeros() as usize;
            changed &= changed - 1;
            if new >> place & 1 == 1 {
                self.digits[place].insert(sequence);
            } else {
                self.digits[place].remove(sequence);
            }
        }
    }

    /// Adds one to the number of each of these messages.
    pub(super) fn count(&mut self, mut carry: Sequences) {
        for digit in &mut self.digits {
            let next_carry = digit.common(&carry);
            digit.add_all(&carry);
            digit.remove_all(&next_carry);
            carry = next_carry;
        }
        if !carry.is_empty() {
            self.digits.push(carry);
        }
    }

    pub(crate) fn shrink(&mut self) {
        while self.digits.pop_if(|digit| digit.is_empty()).is_some() {}
        for digit in &mut self.digits {
            digit.shrink();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_keeps_its_own_number() {
        let mut numbers = Numbers::default();
        numbers.replace(7, 0, 5);
        for _ in 0..3 {
            numbers.count([7, 8].into_iter().collect());
        }
        assert_eq!([6, 7, 8].map(|sequence| numbers.get(sequence)), [0, 8, 3]);
        numbers.replace(7, 8, 0);
        numbers.shrink();
        assert_eq!([7, 8].map(|sequence| numbers.get(sequence)), [0, 3]);
    }
}
