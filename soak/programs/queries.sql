-- Reaches as much of SQLite and its shell as a few seconds allow. Nothing here may depend on the time or on chance.
pragma journal_mode = wal;
pragma foreign_keys = on;
pragma cache_size = 50;

create table customers (id integer primary key, name text collate nocase unique, region text, facts text check (json_valid(facts)));
create table items (code text primary key, price real, taxed real as (round(price * 1.2, 2)) stored) strict, without rowid;
create table orders (
    id integer primary key autoincrement,
    customer references customers on delete cascade,
    code references items on update cascade,
    amount integer default 1,
    day text
);
create table changes (what text, detail blob);
create view sales as
    select o.id, name, region, code, amount * price as total, day from orders o join customers c on c.id = customer join items using (code);
create trigger logged after update of amount on orders when new.amount <> old.amount begin
    insert into changes values ('amount', json_array(old.id, old.amount, new.amount));
end;
create trigger cancelled instead of delete on sales begin delete from orders where id = old.id; end;
create trigger refused before insert on orders when new.amount = 0 begin select raise(ignore); end;

insert into customers
    select value, printf('%s-%04X', char(97 + value % 26, 228 + value % 5), value), 'region ' || (value % 7),
        json_object('age', 18 + value % 60, 'tags', json_array(value % 3, 'x' || (value % 5), null), 'home', json_object('floor', value / 9.0))
    from generate_series(1, 400);
insert into items (code, price) select format('I%03d', value), value * 37 % 1000 / 7.0 from generate_series(0, 99);
with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < 6000)
    insert into orders (customer, code, amount, day)
    select 1 + n * n % 397, format('I%03d', n * 31 % 97), n % 9, date('2020-01-01', (n % 900) || ' days') from numbers;
create index by_customer on orders (customer, day desc);
create index large on orders (code) where amount > 6;
create index by_age on customers (facts ->> 'age');
analyze;

.print joins
select region, count(*), round(sum(total), 2), round(avg(total), 3), min(day), max(name) from sales group by 1 having count(*) > 5 order by 3 desc;
select count(*), count(o.id), count(c.id) from customers c full join orders o on o.customer = c.id and amount = 8;
select count(*) from orders right join items using (code) where orders.id is null;
select count(*) from orders a, orders b where a.day = b.day and a.amount < b.amount;
select count(*) from orders where customer in (select id from customers where facts ->> 'age' between 30 and 33) or (code = 'I007' and amount > 6);
select count(*) from customers c where not exists (select 1 from orders where (customer, amount) = (c.id, 3));
select code from orders where amount = 1 intersect select code from orders where amount = 2 except select 'I004' union select 'Z' order by 1 desc limit 4 offset 1;
select count(*) from customers where name like 'b_-00%' or name glob '[x-z]*[0-3]' or name regexp '^c.-0+[1-9A-F]{2}$';
explain query plan select * from sales where name = 'x' order by day;
explain select sum(amount) from orders where customer = 5;

.print recursion
with recursive xs(x) as (values (-2.0) union all select x + 0.1 from xs where x < 1), ys(y) as (values (-1.0) union all select y + 0.2 from ys where y < 1),
    orbit(step, cx, cy, x, y) as (
        select 0, x, y, 0.0, 0.0 from xs, ys
        union all select step + 1, cx, cy, x * x - y * y + cx, 2 * x * y + cy from orbit where x * x + y * y < 4 and step < 28),
    escaped as materialized (select max(step) as step, cx, cy from orbit group by cx, cy)
    select group_concat(substr(' .+*#', 1 + min(step / 7, 4), 1), '' order by cx) from escaped group by cy;
with recursive tree(id, depth) as (select 1, 0 union select c.id, depth + 1 from customers c, tree where c.id / 2 = tree.id order by 2 desc)
    select max(depth), length(group_concat(id)) from tree;

.print windows
select sum(a), sum(b), sum(c), round(sum(d), 3), round(sum(e), 3), sum(f), sum(g), sum(h), sum(length(i)), sum(j) from (
    select row_number() over w a, dense_rank() over w b, ntile(7) over w c, percent_rank() over w d, cume_dist() over w e,
        lag(amount, 2, 0) over w f, nth_value(amount, 3) over (w groups between 1 preceding and 1 following exclude ties) g,
        sum(amount) filter (where id % 2) over (order by customer range between 2 preceding and current row) h,
        group_concat(code) over (w rows 3 preceding) i, max(amount) over (w rows between 2 following and 5 following) j
    from orders where id < 2000 window w as (partition by code order by day nulls last));

.print changes
begin;
update orders set amount = amount + 1 where id % 11 = 0;
savepoint inner;
delete from customers where id % 3 = 0;
rollback to inner;
delete from sales where total > 1000;
update items set code = lower(code) where price < 10;
update orders set amount = cheap.n from (select code, count(*) as n from items where price < 20 group by 1) cheap where cheap.code = orders.code;
insert into items (code, price) values ('I050', 1), ('new', 2) on conflict do update set price = price + excluded.price returning *;
commit;
alter table orders add column note text default 'none';
alter table orders rename column amount to quantity;
alter table changes rename to history;
alter table orders drop column note;
insert into history select 'blob', cast(printf('%.*c', value * 997, 'z') as blob) from generate_series(1, 30);
select what, count(*), sum(length(detail)) from history group by 1;

.print json
select type, count(*), max(fullkey) from customers, json_tree(facts) group by 1;
select json_patch(json_remove(json_set(facts, '$.home.city', 'Köln', '$.tags[#]', 1e100), '$.age'), '{"home": {"floor": null}}') from customers limit 3;
select json_group_object(region, json(ids)) from (select region, json_group_array(id) ids from customers where id < 30 group by 1);
select json('{a: 0x1F, /* five */ b: [.5, +1, Infinity,], c: ''\u00e9\n''}'), json_error_position('[1,,2]'), '"\ud83d\ude00"' ->> '$', json_quote('a"b');

.print search
create table texts as select customer as id, group_concat(code || ' running orders on ' || day, '. ') as body from orders group by 1;
create virtual table five using fts5(body, tokenize = 'porter unicode61', prefix = '2 3');
create virtual table four using fts4(body, tokenize = porter);
create virtual table grams using fts5(body, tokenize = trigram);
create virtual table terms using fts5vocab(five, row);
insert into five (rowid, body) select * from texts;
insert into four (docid, body) select * from texts;
insert into grams (rowid, body) select * from texts limit 50;
delete from five where rowid % 10 = 0;
delete from four where docid % 10 = 0;
insert into five (five) values ('optimize'), ('integrity-check');
insert into four (four) values ('optimize'), ('integrity-check');
select rowid, round(bm25(five), 4), snippet(five, 0, '[', ']', '…', 6) from five('NEAR(i01* run, 2) AND "2021 03" NOT i050') order by rank, rowid limit 3;
select docid, snippet(four), length(offsets(four)), hex(matchinfo(four, 'pcxnal')) from four where four match 'i02* NEAR/3 order' limit 3;
select rowid, length(highlight(grams, 0, '<', '>')) from grams('"-02-1"');
select count(*), sum(cnt) from terms;
create virtual table boxes using rtree(id, west, east, south, north);
insert into boxes select value, value * 7 % 500, value * 7 % 500 + 9, value * 13 % 300, value * 13 % 300 + 4 from generate_series(1, 1500);
delete from boxes where id % 4 = 0;
select count(*), rtreecheck('boxes') from boxes where east > 100 and west < 200 and north < 150;

.print functions
select datetime(1700000000, 'unixepoch', 'start of month', '+13 months', 'weekday 2'), julianday('2000-02-29 12:34:56.789+02:00'),
    strftime('%Y %m %d %H %M %f %j %J %s %w %W %%', '1969-12-31 23:59:59.5'), timediff('2024-03-01', '1999-12-31 01:02:03'), date('junk');
select printf('%5d|%-8s|%+.3e|%,d|%#x|%o|%q|%Q|%w|%!.20g|%10.4f|%c|%.3s', 42, 'ab', 12345.678, 1234567890, 255, 8, 'it''s', null, 'a"b', 0.1, pi(), 'éa', 'ééé');
select sum(length(printf('%*d%.*f%0*x%.*e', value, value, value, 1e30 / value, value, value, value, 1e-300))) from generate_series(1, 200);
select quote(x'00ff'), quote(1e308 * 10), hex(zeroblob(3)), unhex('41 42', ' '), unicode('€'), instr('héllo', 'l'), replace('aXbX', 'X', 'yy'),
    trim('xxaxx', 'x'), substr('héllo', -3, 2), concat_ws('-', 1, null, 2.5), cast('9223372036854775808' as integer), cast('1e-320' as real);
select round(sin(1) + ln(2) + pow(2, 0.5) + atan2(1, 2), 9), 7 % -3, 1 << 62, iif(null, 1, 2), decimal_mul('1.000000000000000001', '123456789.5'), ieee754(0.1);
select base64(sha3('a', 512)), base85(sha3('b', 224));

.print shell
.headers on
.mode box --wrap 20 --wordwrap on
select * from customers limit 2;
.mode markdown
select * from sales order by id limit 2;
.mode json
select * from items limit 2;
.mode html
select * from customers limit 1;
.mode insert copied
select * from history limit 2;
.mode line
select * from items limit 1;
.mode csv
.once sales.csv
select * from sales;
.import sales.csv imported
.mode list
.headers off
.tables
.schema --indent orders
.lint fkey-indexes
.once dump.sql
.dump
select hex(sha3(readfile('dump.sql')));
.backup copy.db

.print files
attach 'copy.db' as copy;
select count(*) from (select * from copy.orders except select * from main.orders);
detach copy;
pragma journal_mode = delete;
pragma auto_vacuum = full;
drop table texts;
vacuum;
delete from history where what = 'blob';
reindex;
select count(distinct name), sum(ncell) from dbstat;
pragma integrity_check;
pragma foreign_key_check;
.sha3sum

.open wide.db
pragma encoding = 'UTF-16be';
create table words as select char(value, 0x1F600 + value % 50) || value as word from generate_series(200, 900);
select count(*), hex(max(word)), sum(length(upper(word))) from words where word like '%5%';
